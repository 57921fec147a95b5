# What counts as a credential in a file. The regular expressions are RE2's. If one has a group called `secret`, that
# group is the credential.

# The plugins of Yelp's detect-secrets whose patterns are used, each with what it finds. Its entropy and keyword
# plugins are left out, since they match most source trees.
detect_secrets:
  aws.AWSKeyDetector: an AWS key
  azure_storage_key.AzureStorageKeyDetector: an Azure storage key
  discord.DiscordBotTokenDetector: a Discord token
  github_token.GitHubTokenDetector: a GitHub token
  gitlab_token.GitLabTokenDetector: a GitLab token
  mailchimp.MailchimpDetector: a Mailchimp key
  npm.NpmDetector: an npm token
  openai.OpenAIDetector: an OpenAI key
  pypi_token.PypiTokenDetector: a PyPI token
  sendgrid.SendGridDetector: a SendGrid key
  slack.SlackDetector: a Slack token
  square_oauth.SquareOAuthDetector: a Square secret
  stripe.StripeDetector: a Stripe key
  telegram_token.TelegramBotTokenDetector: a Telegram token

# Token formats that detect-secrets lacks, mostly of ML services. Like its patterns, these count in any file.
tokens:
  a Hugging Face token: '(?:hf|api_org)_[A-Za-z]{34}\b'
  an Anthropic key: 'sk-ant-[a-z]+\d\d-[\w-]{40,}'
  an OpenAI key: 'sk-(?:proj|svcacct|admin)-[\w-]{40,}'
  a GitHub token: 'github_pat_\w{60,}'
  a Google key: 'AIza[\w-]{35}|GOCSPX-[\w-]{28}'
  an NVIDIA key: 'nvapi-[\w-]{40,}'
  a Weights & Biases key: 'wandb_v1_\w{40,}|(?:wandb[. ]login|WANDB_\w*KEY)(?s:.{0,32}?)\b(?P<secret>[0-9a-f]{40})\b'
  a Databricks token: 'dapi[0-9a-f]{32}'
  a Docker Hub token: 'dckr_(?:pat|oat)_[\w-]{24,}'
  a Groq key: 'gsk_[A-Za-z0-9]{48,}'
  a Replicate token: 'r8_[A-Za-z0-9]{37}'
  an npm token: 'npm_[A-Za-z0-9]{36}'
  a Vault token: 'hvs\.[\w-]{24,}'
  an Artifactory token: '(?:AKCp|cmVmdGtu)[A-Za-z0-9]{56,}'
  an age key: 'AGE-SECRET-KEY-1[A-Z0-9]{58}'

# Patterns that count only if the value looks generated.
likely:
  a private key: '-----BEGIN (?:[A-Z]+ )?PRIVATE KEY(?: BLOCK)?-----(?:[\s"''+]|\\+[rn])+(?:[\w-]+: [^\n]*\s+){0,4}(?P<secret>[A-Za-z0-9+/=]{40})'
  a Hugging Face token: 'hf_[A-Za-z0-9]{30,}'
  an API key: 'sk-(?:[a-z]+-)?(?P<secret>[\w-]{32,})'
  a JSON web token: 'eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.(?P<secret>[\w-]{20,})'
  a Kubernetes client key: 'client-key-data:\s*(?P<secret>[A-Za-z0-9+/]{40})'
  a token in a header: '(?i:authorization)[\\"''\]]*\s*[:=,]\s*f?[\\"'']*(?i:bearer|token|basic) (?P<secret>[\w.+/=-]{20,})'
  a token in an address: '(?:https?://|/t/)(?P<secret>[\w-]{20,})(?:@|/conda|/[\w-]+(?:/linux|/noarch|[\s"'']|$))'
  a token in a query: '[?&;](?i:[\w-]*(?:token|api_?key|signature)|sig)=(?P<secret>[\w%+/.-]{16,})'
  a token in a command: '--(?:[a-z]+-)?(?:password|token|api-key|secret)[= ]["'']?(?P<secret>[^\s"''\\]{12,})'

# Patterns for passwords, whose value may be any word that somebody chose.
passwords:
  a password in an address: '://[^\s/:@"''<>]*:(?P<secret>[^\s/"''<>,]{3,})@[\w\[]'
  a password in a command: '(?:curl\b[^\n]{0,200}? (?:-u|--user) ["'']?[\w.@-]+:|(?:login|sshpass)\b[^\n]{0,80}? -p ?["'']?)(?P<secret>[^\s"''\\]{6,})'
  a password of a .netrc: '(?:machine\s+\S+|default)\s+login\s+\S+\s+password\s+(?P<secret>[^\s"''\\]+)'
  a password in a connection string: ';\s?(?:Password|password|PWD|Pwd|pwd)=(?P<secret>[^\s;"''\\]{4,})'

# A value that is assigned to a name that suggests a credential. The newest edition's secrets.yaml then judges the name.
# The separator may be an assignment in code or settings, the comma of `getenv("NAME", "value")`, Kubernetes's `value:`,
# or the space in a Dockerfile's ENV or in `aws configure set`.
assignment: >-
  (?P<name>[\w.-]*(?:(?i:passw(?:or)?d|passphrase|pwd|pass|secret|token|[a-z_.-]key|credentials?|auth|_pat)(?:_?\d+)?|(?:PASSWORD|SECRET|TOKEN|KEY)_[A-Z\d_]+))(?:[\\"'\]]{0,3}(?:: (?:str|Optional\[str\]|str \| None))?[ \t]*(?::=|=>|[:=])[ \t]*|"?\s+value: |(?P<loosely>\\?["'],\s*| ))(?P<quote>\\?["']?)(?P<secret>[^\s"'\\`]{6,})

# A file with one of these names is a credential, unless it is empty.
stores:
  ["*/.pgpass", "*/.git-credentials", "*/.vault-token", "*/.dockercfg", "*/kaggle.json", "*/huggingface/stored_tokens",
   "*/gcloud/credentials.db", "*/gcloud/access_tokens.db", "*/private-keys-v1.d/*", "*.p12", "*.pfx", "*.ppk", "*.keytab"]

# Suffixes of settings files. In those, and in files with no suffix, a value needs no quotes and a plain word counts as
# a password.
settings: [env, ini, cfg, cnf, conf, config, properties, toml, yaml, yml, sh, bash, sbatch, slurm, def, tfvars]

# Tests and manuals are full of made-up credentials. In paths that match an entry, only evidence that is stronger than
# the entry's key counts. From strongest to weakest, the evidence is: token, generated, chosen.
samples:
  generated: '(^|/)(tests?|testing|testdata|testsuite|t/unit|fixtures?|docs?|docs_src)/|(^|/)testing_utils\.py$'
  chosen: '(^|/)(examples?|samples?|tutorials?|demos?)/|\.(md|rst)$|(^|/)(test_\w*|conftest)\.py$'

# A value is a placeholder if it matches this, or if it is made only of the words below.
placeholder: '(?i)example|placeholder|redacted|your|change_?me|replace|dummy|insert|insecure|^tiger|[=<>~]=\d|x{5}|0{10}|\*\*\*|\.\.\.|…|^[$%@&*!]+[a-z_.]+([%/:].*)?$|^\$[a-z]+(_[a-z]+\d?)+$|^\$\d$|^[<{(\[]|\$[{(]|\{\w*\}|\{\{|%[s(]|<\w.*>|^[\^~=<>v]*(\d+:)?\d+\.\d'
placeholder_words:
  [a, access, admin, an, api, app, auth, bar, baz, client, db, default, demo, dev, fake, foo, guest, here, id, invalid, is,
   key, local, login, me, minio, my, mysql, name, new, none, not, "null", old, pass, passwd, password, postgres, private, pw,
   pwd, real, root, sample, secret, secure, some, string, super, test, testing, the, this, s3, token, top, unused, user,
   value, wrong]
