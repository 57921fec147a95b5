# Which variables hold a credential. An imported file's are left out of the image, and a step's are left out of the
# image's records. Each is a regular expression, and case counts only in `values`.
variable_secrets:
  names: >-
    (PASSW(OR)?D|PASSPHRASE|SECRET|(API|ACCESS|SECRET|PRIVATE|LICEN[CS]E)KEY|(API|ACCESS|AUTH|BOT|HF)TOKEN|_KEY|_PWD|(^|_)(TOKEN|PASS|PAT|CREDENTIALS?|AUTH))(_?\d+|_B(ASE)?64|_PROD|_DEV)?$
  # A tokenizer's special tokens, keys that are public or only look something up, and switches.
  harmless_names: >-
    (^|_)(PAD|PADDING|EOS|BOS|UNK|SEP|CLS|MASK|STOP|START|END|EOT|IMAGE|SPECIAL|PER)_TOKEN$|(^|_)(GPG|PUB|PUBLIC|SORT|CACHE|PRIMARY|FOREIGN|PARTITION|ROUTING|LABEL|TEXT|INPUT|OUTPUT|TARGET|METRIC|OBJECT|S3)_KEY$|(^|_)(USE|NO|DISABLE|ENABLE|REQUIRE|SKIP)_
  # A switch, a small number, a path, a special token, or the name of another variable.
  harmless_values: 'true|false|none|null|yes|\d{,5}|(~|\.{,2})(/[\w.@-]+){1,}/?|<.*>|\[.*\]|\$\{\w+\}|\$[A-Z_]+'
  # These are credentials under any name.
  values:
    - '://[^/\s:@]*:[^\s@/$][^\s@]{2,}@'
    - '://(?=[\w-]*\d)[\w-]{20,}@'
    - '/t/(?=[\w-]*\d)[\w-]{16,}(/|$)'
    - '(?i:[?&]([\w-]*(token|api_?key|signature|password)|sig|key)=)[^\s&$]{8,}'
    - '(?i:(^|[;\s])(password|pwd|accountkey|sharedaccesskey)=)[^\s;$]{4,}'
    - '\b(gh[pousr]_|github_pat_|glpat-|hf_|sk-(\w+-)*|xox[abprs]-|pypi-|nvapi-|npm_|dckr_pat_|AIza|eyJ)(?=[\w-]*[A-Z\d])[\w-]*[A-Za-z\d]{16}'
    - '\b(AKIA|ASIA)[A-Z\d]{16}\b'
    - '-----BEGIN [A-Z ]*PRIVATE KEY'
