# Which variables hold a credential. An imported file's are left out of the image, and a step's are left out of the
# image's records. Each is a regular expression, and case counts only in `values`.
variable_secrets:
  # Under these names, any value is one.
  names: >-
    (PASSW(OR)?D|PASSPHRASE|SECRET|(API|ACCESS|SECRET|PRIVATE|LICEN[CS]E|OPENAI|ANTHROPIC|WANDB|COMET|KAGGLE|AWS|HF|NGC)_?KEY|(API|ACCESS|AUTH|BOT|HF)TOKEN|_PWD|(^|_)(TOKEN|PASS|PAT))(_?\d+|_B(ASE)?64|_PROD|_DEV|_R[OW])?$
  # Under these, only a value that matches `keys` is one. PROMPT_KEY may well hold a column's name.
  doubtful_names: '(_KEY|(^|_)(AUTH|CREDENTIALS?))$|(^|_)(PASSW(OR)?D|SECRET|TOKEN|API_?KEY|ACCESS_KEY)_'
  keys: '(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}|[a-z\d]{20}'
  # A tokenizer's special tokens, what is public or only looks something up, and switches.
  harmless_names: >-
    (^|_)(PAD|PADDING|EOS|BOS|UNK|SEP|CLS|MASK|STOP|START|END|EOT|IMAGE|SPECIAL|PER|MAX|SAMPLE|SCENE|PAGE|NEXT)_TOKEN$|(^|_)(GPG|PUB|PUBLIC|CACHE|PRIMARY|FOREIGN|PARTITION|OBJECT)_KEY$|_(IDS?|NAME|FILE|PATH|DIR|URL|HASH|SHA\d*|ARN|TYPE)$|(^|_)(USE|NO|DISABLE|ENABLE|REQUIRE|SKIP)_
  # A switch, a stand-in, a small number, a path, a special token, or the name of another variable.
  harmless_values: >-
    true|false|none|null|empty|dummy|unused|not-?needed|change_?me|your[-_].*|x+|\d{,5}|(~|\.{,2})(?-i:/[a-z_.][a-z_.\d-]*)(/[\w.@-]*)*|[\w./-]+\.(json|pem|key|txt|ya?ml)|<.*>|\[.*\]|\$\{\w+\}|\$[A-Z_]+
  # These are credentials under any name.
  values:
    - '://[^/\s:@]*:[^\s/$][^\s]{2,}@'
    - '://(?=[\w-]*\d)[\w-]{20,}@'
    - '/t/(?=[\w-]*\d)[\w-]{16,}(/|$)'
    - '(?i:[?&]([\w-]*(token|api_?key|signature|password)|sig|key)=)[^\s&$]{8,}'
    - '(?i:(^|[;\s])(password|pwd|accountkey|sharedaccesskey)=)[^\s;$]{4,}'
    - '\b(gh[pousr]_|github_pat_|glpat-|hf_|sk-(\w+-)*|xox[abprs]-|pypi-|nvapi-|npm_|dckr_pat_|AIza|eyJ)(?=[\w-]*[A-Z\d])[\w-]*[A-Za-z\d]{16}'
    - '\b(AKIA|ASIA)[A-Z\d]{16}\b'
    - '-----BEGIN [A-Z ]*PRIVATE KEY'
