# What is masked in results, logs, diffs, errors and this policy's own input. The expressions are Python's, and each
# takes time linear in its text. A repeated (?:(?>…)) keeps Python before 3.11.5 from taking part of a failed round.

# Masked whatever their entries are called.
fields:
  - {group: "", kind: Secret, path: [data]}
  - {group: "", kind: Secret, path: [stringData]}

# Annotations in which a tool keeps a copy of the object, or a credential.
annotations:
  - kubectl.kubernetes.io/last-applied-configuration
  - kapp.k14s.io/original
  - objectset.rio.cattle.io/applied
  - banzaicloud.com/last-applied
  - openshift.io/token-secret.value

# Maps whose entries are treated like env vars.
named_fields:
  - {group: "", kind: ConfigMap, path: [data]}
  - {group: "", kind: ConfigMap, path: [binaryData]}

# With false, only env vars and named_fields are searched in an object.
every_string: true

# The value of a field, env var, entry or flag with such a name is a secret, unless it is `harmless`. Short words count
# only where they stand alone, between separators or at a change of case: API_KEY and apiKey, but not KEYBOARD.
names: '(?i:passw(?:or)?d|passphrase|passcode|secret|token(?!iz)|credential|authorization|(?:api|access|priv|private|license|master|signing|encryption|ssh|app|application|auth|account|write)key|(?<!by)(?<!com)pass$|pwd$|(?:db|pg|admin|root|user|smtp|require|store|key|bind|ssh)pass|(?:bind|root)pw|masterauth|authtok|mnemonic|access_?code$|sonar.login|\.(?:p12|pfx|jks)$|id_(?:rsa|ecdsa|ed25519)$)|(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z]))(?i:keys?|pass|pwd?|auth|creds?|salt|pepper|jwt|bearer|pat|psk|psw|pin|cookie|(?:hmac|hec|encrypt|licen[cs]e|seed|community)$)(?![a-z])(?!(?<=[A-Z])[A-Z])'

# Names that only tell about a secret: TOKEN_URL, secretName, MAX_TOKENS, --no-password, publicKey.
harmless_names: '(?i)(?:name|names|ref|file|path|dir|ur[il]s?|endpoint|host|type|ttl|timeout|length|size|count|issuer|audience|user|arn|fingerprint|fpr|version|revision|thumbprint|stdin|commit_sha|filter|image|encoder|groups|seconds|[_-](?:alg|age|ms)|algorithms?|scopes?|tenant|tag|address|regex|pattern|charset|policy|cert|(?-i:[a-z]At)|_at|(?<!secret[_-])(?<!secret)(?<!root.token.)id|\.pub)$|^-*(?:no|use|ask|skip|enable|disable|max|min|num)[_-]|(?<![a-z])(?:public|pub|site|publishable|cache|partition|sort|hash|range|primary|foreign|lock|queue|label|idempotency|object|dedup|topology|project|taint|shard|authorized|recv|kms)[_.-]?keys?$|public.?key|(?<![a-z])(?:next|page|nextpage|continuation)[_-]?token$|(?:proxy|cgi|wsgi|grpc)_pass$|(?-i:^GPG_KEYS?$)'

# Inside a file, a command or a log, only a name that holds one of these words is looked at, or a word of four or more
# letters that `names` spells out.
words: 'pass|pw|secret|token|cred|auth|key|salt|pepper|jwt|bearer|_pat|psk|psw|cookie'

# These stand for a secret: nothing, ${NAME}, $(NAME), $NAME, {{ … }}, %(name)s, <name>, __NAME__, ****, ENC[…].
placeholders: '(?s)|\$[{(].*|\$(?:[A-Z_][A-Z0-9_]*+|[a-z_]++(?:[A-Z.][a-z]{2,}+){0,6}|\d|__\w++\{.*)|\{\{.*|\(\([\w./-]++\)\)|[#%][{(].*|\{[\w.:]*+\}|%s|([%@])[A-Z_]++\1|__[A-Z_]+__|<%.*|<[\w :=.-]*+>?|[\w-]{0,8}+(?:\*{3,}+|\.\.\.)\w{0,4}|[*?.]++|[xX]{3,}+|(?:ENC[\[(]|\{cipher).*|[\[(]?(?i:redacted|filtered|hidden|masked|protected|sensitive)[\])]?|(?i:todo|your[_-][a-z_-]++|[a-z_-]{1,40}[_-]here|(?:change|replace)[_-]me)'

# Each is a name and a value that are no secret together. A harmless value is still searched inside. An entry whose
# name has a group called `last` applies only if the name's last word from `names` ends in that group.
harmless:
  # A boolean, a small number, a duration, size or date, a word that reports on a secret
  - ['', '(?i)true|false|yes|no|on|off|null|nil|none|~|-|undefined|(?:en|dis)abled?|optional|auto|include|-?\d{1,5}(?:\.\d++)?|(?:pt?)?(?:\d{1,6}(?:ms|[smhd]|[kmg]i?b?)){1,3}|\d{4}-\d\d-\d\d[\dtz :.+-]*+|str|string|same-origin|files(?: .*)?|(?:required|present|invalid|expired|missing|incorrect|unauthorized|forbidden|changed|updated|refreshed|accepted|rejected|failed|expected|empty|unset|not|eof|ok|ready|pending|unknown)(?:[ .,:].*)?']
  # A path, a URL, a reference to a store of secrets, a YAML alias or tag
  - ['', '(?:~|\.\.?)?(?:(?>/(?:[a-z0-9_.${}*-]*+|[A-Za-z_.-]++)(?![^/])))++|/(?:etc|var|run|tmp|mnt|opt|home)/\S++|[a-z][\w+.-]{1,20}://\S*+|(?:file|classpath|vault|arn|env|ssm|secretref|projects|os\.environ|process\.env)[:./\[(].*|[\w./-]{1,200}\.(?:pem|key|crt|json|ya?ml|txt|jks|p12|keytab)|\*[a-z][A-Za-z_-]++|![A-Za-z]++ .*']
  # A digest, a public key, a call or look-up in a program
  - ['', 'sha256:[0-9a-f]++|pk_(?:live|test)_\w++|(?:ssh-(?:rsa|ed25519)|ecdsa-sha2-\w++) .*|(?:[a-z]++\d{1,2}\.[a-z\d_.]++|[A-Za-z_][A-Za-z_.]{2,}+)[(\[](?:(?:["''A-Za-z_].*)?[)\]]|[a-z]*+)|(?:self|this|settings|config|cfg|args|opts|options|var|local|data|req|request|params)\.[A-Za-z_.]++']
  # A file or a structure: several lines that are more than one token, or JSON
  - ['', '(?s)(?=[^\n]*+\n).*?(?:\S[ \t]\S|[=:][ \t]?[^\s=]|[<{]).*|[\w.*-]++:(?:[56]432|\*):.*|[{\[](?:[\s"''{\[\]}].*|\w++:.*)?']
  # A file of one line, a comment, a command
  - ['\.(?:sh|sql|py|js|rb|lua|ya?ml|json|toml|ini|conf|cfg|env|properties|xml)$', '(?s).*?[\s=][^=].*']
  - ['', '(?s)# .*|[\w./-]++(?= ).*? (?:--?[a-z]|/[a-z]|&&|\| |\$[({A-Z]).*']
  # The name of a Secret, or of one of its keys
  - ['(?i:existing\w*|(?:tls|ssl|pull|cert|ca|from)[_.-]?secrets?)$|(?:auth|[Cc]redentials?|[Pp]assword|[Tt]oken|[Uu]ser|[Cc]onfig|[Ss]tor(?:ag)?e|[Rr]egistry|[Ee]ncryption|[Bb]ackup|[Dd]atabase|s3)(?:-s|S)ecret$', '[a-z][a-z0-9./-]*+']
  - ['(?:^|[.-])secret$|[a-z]Secret$|redentials$', '[a-z][a-z0-9./-]*-(?:tls|ca|certs?|creds|credentials|secrets?|auth|admin|user|config)|regcred']
  - ['(?i)^secrets?$', '(?:[a-z]++[_,-]){1,9}(?:password|token|keys?)']
  - ['(?i)tokens$', '\d++']
  - ['^secretKey$', '(?:[a-z]++[_-])?(?:password|username|token|url)']
  # Words, and nothing random, under a weak name: `key: app`, AUTH_MODE=oauth2, PASSWORD_HASHER=bcrypt
  - ['(?i)^(?!.*(?:api|access|priv|private|license|master|signing|encryption|secret|app|auth|account|shared|hmac|jwt|unseal)[_.-]?keys?$)(?!(?-i:(?:.*_)?KEY)$).*keys?$|(?P<last>(?:passw(?:or)?d|passphrase|pass|pwd?)s?(?=[_.-]?(?:hash[ei]|enc|str|res|vali|exp|attr|field|param|env|me|mode|form|auth|man|stor|pro[mv]|label|rule|com|min|max|req|ch|log|source|back|sch|rot|head))|^-*pass(?=[_.-]?[a-z]{4})|(?:secret|token|authorization|credential|cred|salt|pin(?:_?code)?+|psk|key(?:_base)?+|auth(?!ori|tok))s?+(?![_.-]?(?:\d+|txt|value|string|plain|old|new|prod|dev|test|staging|admin|primary|b64|base64|hash|id|for_.*|p12|pfx|jks)?$)|(?<!master)(?<!basic)(?<!basic_)(?<!redis_)auth$|(?<!erlang_)cookie|jwt|bearer|pat|hmac|hec|encrypt|licen[cs]e|seed|community)', '(?:(?>(?>[a-z]++|[A-Z]++(?![a-z])|)(?:(?>[A-Z][a-z]{2,}+|(?:I[dnps]|O[fn]|To|By|At|Up|Db)(?![a-z])|[A-Z]{2,4}+(?![a-z])))*+(?>(?<![A-Za-z])\d{5,9}+|\d{1,4}+[a-z]{0,9}+|)(?:[^A-Za-z0-9]++|$)))*+']
  # The key of a record, a message or a file
  - ['(?i)^(?!.*(?:api|access|private|license|master|sign|crypt|secret|app|auth|shared|hmac|jwt|session)).*key$', '(?!.*(?:secret|pass|key))[a-z]++(?:[_.:-](?:[a-z]++\d?|\*)){1,6}|[a-z.-]++(?:[/:][a-z0-9._-]{1,64}+){1,9}|\w{1,9}-[0-9a-f-]{36}-\d++']
  # The label of a field; a Go test that has passed
  - ['', 'Passwor[dt](?: .*)?|[A-Z][a-z]++(?: [a-z]++){0,6} [Pp]assword\b.*|Test[A-Z][A-Za-z_/]*+(?: .*)?']
  # A sentence, an error's name or a name with dots, where no password is meant
  - ['(?i)(?P<last>secret|token|credential|auth(?:orization)?|key|cookie|jwt|licen[cs]e)', '[A-Za-z]++[,:]? .*|[a-z_]++(?:\.[a-z_]++){2,9}|No(?:[A-Z][a-z]++)++|\w{1,60}(?:Error|Exception|[Dd]enied)']

# In any text, the first group of each match is a secret. These are tried on every text, so `forms` are faster.
patterns: []

# Patterns that are tried only on a text that holds one of the words in their key, in any case.
forms:
  # scheme://user:password@host, and https://token@host
  '://': '://(?:[^\s:/]*+:|(?=[\w-]{16,}+@))(?!\d{1,5}+/)((?:(?!://)[^\s"<]){1,8192})@'
  # user:password@tcp(host)/database
  '@tcp(|@unix(': '(?<![^\s"''=])[^\s"'':=]++:([^\s"'']{1,256})@(?:tcp|unix)\('
  # Oracle's user/password@host, and a line of .pgpass
  'jdbc:oracle:|:5432:|:6432:|*:*:': '(?:jdbc:oracle:\w++:\w++/|:(?:[56]432|\*):[\w*-]++:[\w*-]++:)([^\s@"]++)'
  # A private key in PEM form, whole or cut off at its end; and the rest of one that is cut off at its start
  'private key': '-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:(?>\s++|\\n))*+((?:(?>(?>\s++|\\n|)(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*+|[A-Za-z0-9+/=]++(?=[ \t]?(?:[\r\n\\"'']|-----|\Z))|[A-Za-z0-9+/=]{16,}+)))++)'
  'private key-': '\A((?:(?>[A-Za-z0-9+/=]++\r?\n))*[A-Za-z0-9+/=]++)\r?\n-----END [A-Z0-9 ]{0,20}PRIVATE KEY'
  # The same in base64
  'ls0tls1crudjti': '(LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFURS|FQyBQUklWQVRF|PUEVOU1NI)[A-Za-z0-9+/=]++)'
  # An HTTP credential
  'bearer |basic ': '\b(?:[Bb]earer (?=[\w.~+/-]{0,64}?\d)|Basic (?=[a-zA-Z]{0,64}?(?:[a-z][A-Z]|\d)))([\w.~+/-]{12,}+=*+)'
  # A JSON Web Token
  'eyj': '(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w.-]*+)'
  # Tokens that say who issued them
  'ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|glpat-|glrt-|gldt-|glptt-|glsa_|glc_|xox|xapp-|k_live_|k_test_|whsec_|npm_|pypi-|hf_|dckr_pat_|_v1_|shpat_|shpss_|hvs.|hvb.|tskey-|lin_api_|sntrys_|nrak-|gocspx-|ya29.|age-secret-key-|atatt3|sk-|dapi': '(?<![\w-])((?:gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|gl(?:sa|c)_|xox[abeprs]-|xapp-|[sr]k_(?:live|test)_|whsec_|npm_|pypi-|hf_|dckr_pat_|do[por]_v1_|shp(?:at|ss)_|hv[sb]\.|tskey-|lin_api_|sntrys_|NRAK-|GOCSPX-|ya29\.|AGE-SECRET-KEY-|ATATT3|sk-|dapi)(?=[\w-]{0,40}?(?:[a-z][A-Z]|[A-Za-z]\d++[A-Za-z]++\d))[\w-]{16,}+=*+)'
  'akia|asia|aiza|sg.': '(?<![\w-])(A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|SG\.[\w-]{16,32}+\.[\w-]{16,64}+)(?![\w-])'
  # A URL that is its own credential: a webhook, a Telegram bot, a signed link
  'hooks.slack|/hook|/webhook|gwebhook/|/ping/|telegram|sig=|signature=|?code=|&code=|jsessionid=': '(?:hooks\.slack\.com/(?:services|workflows|triggers)/|/api/webhooks/\d++/|/IncomingWebhook/|/(?:(?:web)?hooks?|ping)/(?=[\w-]{0,20}?\d[A-Za-z])(?=[\w-]{24})|api\.telegram\.org/bot\d++:|[?&;](?:sig|(?:X-Amz-|X-Goog-)?Signature|jsessionid|code(?==\w{0,20}?\d))=)((?=[\w/%+=-]{16})[\w%+=-]++(?:(?>/(?!send|get|set)[\w%+=-]++))*+)'
  # A password's hash
  '$2a$|$2b$|$2y$|$apr1$|$5$|$6$|$argon2|{ssha}|{sha}': '((?:\$(?:2[aby]|apr1|[56]|argon2i?d?)\$|\{S?SHA\})[\w./+=$,]{20,}+)'
  # Commands that take a password after a short flag
  'mysql|mariadb': '\b(?:mysql|mariadb)[\w-]{0,10}+(?: [^\s|;&]++){0,20}? -p["'']?([^\s"'';|&]++)'
  'redis-cli|valkey-cli|sshpass|mongo| login |ldap|sqlcmd|cqlsh|cypher-|mosquitto_|openssl ': '\b(?:(?:redis|valkey)-cli(?: [^\s|;&]++){0,20}? (?:-a|AUTH|requirepass)|(?:sshpass|mongo(?:sh|dump|restore)?|cqlsh|cypher-shell|(?:docker|podman|registry|az|oc) login)(?: [^\s|;&]++){0,20}? -p|(?:sqlcmd|mosquitto_[ps]ub)(?: [^\s|;&]++){0,20}? -P|ldap[a-z]{3,6}(?: [^\s|;&]++){0,20}? -w|openssl(?: [^\s|;&]++){0,20}? -(?:k|pass(?:in|out)?(?= pass:))) ["'']?(?:pass:)?+([^\s"'';|&-][^\s"'';|&]*+)'
  # Commands that take one by its position
  'rabbitmqctl|mc alias|mc config|htpasswd -|unseal ': '\b(?:rabbitmqctl (?:add_user|change_password) [^\s|;&]++|mc (?:alias set|config host add)(?: [^\s|;&]++){3}|htpasswd -[a-zA-Z]{0,4}b[a-zA-Z]{0,4}(?: [^\s|;&]++){1,2}|operator unseal) ["'']?([^\s"'';|&>-][^\s"'';|&]*+)'
  'curl |--user': '(?:\bcurl(?: [^\s|;&]++){0,20}? -[a-zA-Z]{0,4}u|--user)[ =]["'']?[^\s:]{0,100}+:(?!\d{1,5}\b)([^\s"'';|&]++)'
  # Directives of Redis, HAProxy, BIND, SNMP and JAAS, and a line of PgBouncer's users
  ' on >|stats auth |secret "|community |loginmodule|" "md5|" "scram-': '(?:\buser \S++ on >|stats auth [^\s:]++:|\suser_(?!name|id)\w++="|" "(?=md5\w{32}|SCRAM-SHA-256\$)|\bsecret "(?=[\w+/]{20,}+=*+";)|\br[ow]community )([^\s";]++)'
  # SQL, and .netrc
  "identified |password '": '(?i)\b(?:identified (?:with \w++ )?by (?:[''"]|(?=\w{0,30}?[\d!]))|(?:with|login|encrypted|(?:user|role) \S++) password '')((?<='')[^''\n]++|[^\s";]++)'
  'machine ': '\bmachine \S++\s++login \S++\s++password (\S++)'
