# These rules decide which variables contain a credential. Such a variable is left out of the image if it comes from an
# imported file, and out of the image's records if it belongs to a step. Each rule is a regular expression, and only
# those under `values` are case-sensitive.
variable_secrets:
  # A variable with such a name is a credential, unless one of the `harmless_` rules matches.
  names: >-
    (PASSW(OR)?D|PASSPHRASE|SECRET|(API|ACCESS|SECRET|PRIVATE|LICEN[CS]E|OPENAI|ANTHROPIC|WANDB|COMET|KAGGLE|AWS|HF|NGC)_?KEY|(API|ACCESS|AUTH|BOT|HF)TOKEN|_PWD|(^|_)(TOKEN|PASS|PAT))(_?\d+|_B(ASE)?64|_PROD|_DEV|_R[OW])?$
  # A variable with such a name is a credential only if its value matches `keys`. PROMPT_KEY, for example, may well
  # contain the name of a column.
  doubtful_names: '(_KEY|(^|_)(AUTH|CREDENTIALS?))$|(^|_)(PASSW(OR)?D|SECRET|TOKEN|API_?KEY|ACCESS_KEY)_'
  keys: '(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}|[a-z\d]{20}'
  # Names that are not credentials: a tokenizer's special tokens, public keys, lookup keys, identifiers and switches.
  harmless_names: >-
    (^|_)(PAD|PADDING|EOS|BOS|UNK|SEP|CLS|MASK|STOP|START|END|EOT|IMAGE|SPECIAL|PER|MAX|SAMPLE|SCENE|PAGE|NEXT)_TOKEN$|(^|_)(GPG|PUB|PUBLIC|CACHE|PRIMARY|FOREIGN|PARTITION|OBJECT)_KEY$|_(IDS?|NAME|FILE|PATH|DIR|URL|HASH|SHA\d*|ARN|TYPE)$|(^|_)(USE|NO|DISABLE|ENABLE|REQUIRE|SKIP)_
  # Values that are not credentials: a switch, a placeholder, a small number, a path, a special token, or a reference to
  # another variable.
  harmless_values: >-
    true|false|none|null|empty|dummy|unused|not-?needed|change_?me|your[-_].*|x+|\d{,5}|(~|\.{,2})(?-i:/[a-z_.][a-z_.\d-]*)(/[\w.@-]*)*|[\w./-]+\.(json|pem|key|txt|ya?ml)|<.*>|\[.*\]|\$\{\w+\}|\$[A-Z_]+
  # A value that matches one of these is a credential, whatever the variable's name is.
  values:
    - '://[^/\s:@]*:[^\s/$][^\s]{2,}@'
    - '://(?=[\w-]*\d)[\w-]{20,}@'
    - '/t/(?=[\w-]*\d)[\w-]{16,}(/|$)'
    - '(?i:[?&]([\w-]*(token|api_?key|signature|password)|sig|key)=)[^\s&$]{8,}'
    - '(?i:(^|[;\s])(password|pwd|accountkey|sharedaccesskey)=)[^\s;$]{4,}'
    - '\b(gh[pousr]_|github_pat_|glpat-|hf_|sk-(\w+-)*|xox[abprs]-|pypi-|nvapi-|npm_|dckr_pat_|AIza|eyJ)(?=[\w-]*[A-Z\d])[\w-]*[A-Za-z\d]{16}'
    - '\b(AKIA|ASIA)[A-Z\d]{16}\b'
    - '-----BEGIN [A-Z ]*PRIVATE KEY'
