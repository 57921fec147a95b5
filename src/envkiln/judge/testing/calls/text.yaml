# Tokenisers, language processing and documents.
tokenizers:
  when: tokenizers>=1
  does: saves a tokeniser, loads it and encodes a text
  script: |
    from tokenizers import Tokenizer, models, pre_tokenizers
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "cat": 2}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("t.json")
    assert list(Tokenizer.from_file("t.json").compile().encode("a cat").ids) == [1, 2]
tokenizers-0:
  when: "tokenizers>=0.10,<1"
  does: trains a tokeniser, saves it and encodes a text
  script: |
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.train_from_iterator(["a cat sat"] * 3, trainers.BpeTrainer(show_progress=False))
    tokenizer.save("t.json")
    assert Tokenizer.from_file("t.json").encode("cat sat").tokens == ["cat", "sat"]
sentencepiece:
  when: sentencepiece>=0.1.91
  does: trains a tokeniser and encodes a text
  script: |
    from pathlib import Path
    import sentencepiece as spm
    Path("a.txt").write_text("a cat sat\n" * 9)
    spm.SentencePieceTrainer.train(input="a.txt", model_prefix="m", model_type="bpe", vocab_size=12, minloglevel=2)
    model = spm.SentencePieceProcessor(model_file="m.model")
    assert model.decode(model.encode("a cat")) == "a cat"
tiktoken:
  does: encodes a text with a vocabulary of its own
  script: |
    import tiktoken
    ranks = {b"a": 0, b"b": 1, b"ab": 2}
    encoding = tiktoken.Encoding("a", pat_str=r"\w+", mergeable_ranks=ranks, special_tokens={"<end>": 3})
    assert encoding.encode("aba") == [2, 0]
nltk:
  does: stems words, and splits a text with the data for that
  script: |
    import sys
    import nltk
    assert nltk.stem.PorterStemmer().stem("running") == "run"
    try:
        assert nltk.word_tokenize("A cat sat.") == ["A", "cat", "sat", "."]
    except LookupError:
        print("word_tokenize needs NLTK's punkt data, which is not in the image")
        sys.exit(77)
spacy:
  when: spacy>=3
  does: trains a text classifier for a step, and saves and loads it
  script: |
    import spacy
    from spacy.training import Example
    nlp = spacy.blank("en")
    nlp.add_pipe("textcat")
    examples = [Example.from_dict(nlp.make_doc("A cat sat."), {"cats": {"yes": 1.0, "no": 0.0}})]
    nlp.update(examples, sgd=nlp.initialize(lambda: examples))
    nlp.to_disk("model")
    doc = spacy.load("model")("A cat sat.")
    assert len(doc) == 4 and set(doc.cats) == {"yes", "no"}
thinc:
  when: thinc>=8
  does: runs a layer
  script: |
    import numpy as np
    from thinc.api import Linear
    layer = Linear(3, 2)
    layer.initialize()
    assert layer.predict(np.ones((1, 2), "float32")).shape == (1, 3)
gensim:
  does: trains word vectors and finds a similar word
  script: |
    from gensim.models import Word2Vec
    assert Word2Vec([["a", "b"]] * 9, min_count=1, workers=1).wv.most_similar("a")[0][0] == "b"
fasttext:
  when: [fasttext, fasttext-wheel]
  does: trains a classifier and predicts
  script: |
    from pathlib import Path
    import fasttext
    Path("a.txt").write_text("__label__x cat\n__label__y dog\n" * 50)
    # With fewer than ten threads, it leaves some of its weights uninitialised.
    model = fasttext.train_supervised("a.txt", dim=10, epoch=20, thread=10, verbose=0)
    assert model.predict("cat")[0] == ("__label__x",)
sacrebleu:
  does: scores a translation
  script: |
    import sacrebleu
    assert round(sacrebleu.corpus_bleu(["a cat sat on a mat"], [["a cat sat on a mat"]]).score) == 100
sacremoses:
  does: splits a sentence
  script: |
    from sacremoses import MosesTokenizer
    assert MosesTokenizer("en").tokenize("A cat, too") == ["A", "cat", ",", "too"]
rouge-score:
  does: scores a summary
  script: |
    from rouge_score.rouge_scorer import RougeScorer
    assert RougeScorer(["rouge1"], use_stemmer=True).score("two cats", "two dogs")["rouge1"].recall == 0.5
jiwer:
  does: computes a word error rate
  script: |
    import jiwer
    assert jiwer.wer("a cat", "a dog") == 0.5
rapidfuzz:
  does: finds the nearest word
  script: |
    from rapidfuzz import process
    assert process.extractOne("kiten", ["dog", "kitten"])[0] == "kitten"
levenshtein:
  does: measures an edit distance
  script: |
    import Levenshtein
    assert Levenshtein.distance("kitten", "sitting") == 3
regex:
  does: matches Unicode properties
  script: |
    import regex
    assert regex.findall(r"\p{Lu}\p{Ll}+", "a Cat") == ["Cat"]
ftfy:
  does: mends a text that was decoded wrongly
  script: |
    import ftfy
    assert ftfy.fix_text("caf\xe9 au lait".encode().decode("latin-1")) == "caf\xe9 au lait"
langdetect:
  does: detects a language
  script: |
    import langdetect
    langdetect.DetectorFactory.seed = 0
    assert langdetect.detect("The weather is rather nice today, and we should go for a walk.") == "en"
rank-bm25:
  does: ranks documents
  script: |
    from rank_bm25 import BM25Okapi
    assert BM25Okapi([["cat"], ["dog"], ["owl"]]).get_scores(["dog"]).argmax() == 1
lxml:
  does: parses XML and queries it
  script: |
    from lxml import etree
    assert etree.fromstring("<a><b>1</b><b>2</b></a>").xpath("sum(//b)") == 3
beautifulsoup4:
  does: parses HTML and queries it
  script: |
    from bs4 import BeautifulSoup
    assert BeautifulSoup("<p><b class=x>cat</b>", "html.parser").select_one("b.x").text == "cat"
pymupdf:
  when: pymupdf>=1.19
  does: writes a PDF, reads its text and renders it
  script: |
    from importlib import import_module, util
    pymupdf = import_module("pymupdf" if util.find_spec("pymupdf") else "fitz")
    document = pymupdf.open()
    document.new_page(width=99, height=99).insert_text((9, 50), "cat")
    document.save("a.pdf")
    page = pymupdf.open("a.pdf")[0]
    assert "cat" in page.get_text() and page.get_pixmap().width == 99
pypdf:
  when: pypdf>=3
  does: writes a PDF and reads it back
  script: |
    import pypdf
    writer = pypdf.PdfWriter()
    writer.add_blank_page(99, 99)
    writer.write("a.pdf")
    assert pypdf.PdfReader("a.pdf").pages[0].mediabox.width == 99
pypdfium2:
  when: pypdfium2>=4
  does: renders a page
  script: |
    import pypdfium2
    document = pypdfium2.PdfDocument.new()
    assert document.new_page(99, 99).render().width == 99
pdf2image:
  does: renders a PDF with Poppler
  script: |
    import pdf2image
    from PIL import Image
    Image.new("RGB", (72, 72)).save("a.pdf")
    assert pdf2image.convert_from_path("a.pdf", dpi=72)[0].size == (72, 72)
python-docx:
  does: writes a document and reads it back
  script: |
    import docx
    document = docx.Document()
    document.add_paragraph("cat")
    document.save("a.docx")
    assert docx.Document("a.docx").paragraphs[0].text == "cat"
python-magic:
  does: recognises a file's type
  script: |
    import magic
    assert magic.from_buffer(b"%PDF-1.4\n", mime=True) == "application/pdf"
