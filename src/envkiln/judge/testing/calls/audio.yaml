# Sound and speech.
librosa:
  does: loads a sound that it resamples, and takes its mel spectrogram
  script: |
    import librosa
    import numpy as np
    import soundfile
    soundfile.write("a.wav", np.sin(np.arange(16000) / 5) / 2, 16000)
    sound, rate = librosa.load("a.wav", sr=8000)
    assert len(sound) == 8000
    assert librosa.feature.melspectrogram(y=sound, sr=rate, n_mels=8).shape == (8, 16)
soundfile:
  with: numpy
  does: writes FLAC and reads it back
  script: |
    import soundfile
    soundfile.write("a.flac", [0.5] * 80, 8000)
    sound, rate = soundfile.read("a.flac")
    assert rate == 8000 and abs(sound.mean() - 0.5) < 1e-3
soxr:
  does: resamples a sound
  script: |
    import numpy as np
    import soxr
    assert len(soxr.resample(np.ones(1600), 16000, 8000)) == 800
resampy:
  does: resamples a sound
  script: |
    import numpy as np
    import resampy
    assert len(resampy.resample(np.ones(1600), 16000, 8000)) == 800
audioread:
  does: decodes a WAV file
  script: |
    import wave
    import audioread
    with wave.open("a.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    with audioread.audio_open("a.wav") as sound:
        assert len(b"".join(sound)) == 1600
pydub:
  does: writes FLAC with ffmpeg and reads it back
  script: |
    from pydub import AudioSegment
    AudioSegment.silent(200).export("a.flac", format="flac")
    assert len(AudioSegment.from_file("a.flac")) == 200
pyloudnorm:
  does: measures loudness
  script: |
    import numpy as np
    import pyloudnorm
    assert -6 < pyloudnorm.Meter(16000).integrated_loudness(np.sin(np.arange(16000) * np.pi / 8)) < 0
faster-whisper:
  does: decodes a sound, and looks for speech with the model that it ships
  env: {HF_HUB_OFFLINE: "1", ORT_DISABLE_TELEMETRY: "1"}
  when: faster-whisper>=0.4
  script: |
    import wave
    from faster_whisper.audio import decode_audio
    from faster_whisper.feature_extractor import FeatureExtractor
    from faster_whisper.vad import get_speech_timestamps
    with wave.open("a.wav", "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(32000))
    sound = decode_audio("a.wav")
    assert FeatureExtractor()(sound).shape[0] == 80
    assert get_speech_timestamps(sound) == []
ctranslate2:
  when: ctranslate2>=3
  does: wraps an array, and finds what the CPU can compute
  script: |
    import ctranslate2
    import numpy as np
    array = np.ones((2, 3), "float32")
    assert np.array(ctranslate2.StorageView.from_array(array)).sum() == 6
    assert {"float", "float32"} & ctranslate2.get_supported_compute_types("cpu")
openai-whisper:
  does: loads a sound with ffmpeg and encodes it with a tiny model
  script: |
    import wave
    import whisper
    from whisper.model import ModelDimensions, Whisper
    with wave.open("a.wav", "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(32000))
    mel = whisper.log_mel_spectrogram(whisper.load_audio("a.wav"))
    model = Whisper(ModelDimensions(80, 50, 8, 1, 1, 16, 4, 8, 1, 2))
    assert model.embed_audio(mel[None]).shape == (1, 50, 8)
