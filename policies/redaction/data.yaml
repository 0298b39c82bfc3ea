# What is masked in results, diffs, errors and this policy's own input. The expressions are Python's.

# Masked whatever their entries are called.
fields:
  - {group: "", kind: Secret, path: [data]}
  - {group: "", kind: Secret, path: [stringData]}

# Maps whose entries are treated like env vars.
named_fields:
  - {group: "", kind: ConfigMap, path: [data]}
  - {group: "", kind: ConfigMap, path: [binaryData]}

# An env var or entry with such a name is masked whole. Short words count only where they stand alone, between
# separators or at a change of case: API_KEY and apiKey, but not KEYBOARD or MONKEY.
names: '(?i:passw(?:or)?d|passphrase|secret|token(?!iz)|credential|authorization|(?:api|access|private|license|master|signing|encryption|ssh|app)key|(?:db|pg|admin|root|user|smtp)pass|\.(?:p12|pfx|jks)$|id_(?:rsa|ecdsa|ed25519)$)|(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z]))(?i:keys?|pass|pwd?|auth|creds?|salt|jwt|bearer|pat|psk)(?![a-z])(?!(?<=[A-Z])[A-Z])'

# In any other value, the first group of each match is masked. Each takes time linear in the value's length.
# A repeated (?:(?>…)) keeps Python before 3.11.5 from taking part of a round that has failed.
patterns:
  # scheme://user:password@host, and https://token@host
  - '://[^\s:/]*+:((?:(?!://)[^\s"]){1,8192})@'
  - 'https?://([\w-]{16,}+)@'
  # user:password@tcp(host)/database
  - '(?<![^\s"''])[^\s"'':]++:([^\s"'']+)@(?:tcp|unix)\('
  # The next two set a word's first letter apart, which lets Python skip most of a long value.
  # password=… in a query, a connection string or a properties file, up to the next name=
  - '[APSTapst](?i:assw(?:or)?d|assphrase|wd|ecret(?:_key_base)?|oken|(?:pi|ccess|ccount|ecret|rivate)[_-]?key)["'']?[ \t]{0,8}=[ \t]{0,8}("(?:[^"\\\n]++|\\.)*+"?|''[^''\n]*+''?|[^\s&;]++(?:(?>[ &;][^\s=&;]++(?!=)))*+)'
  # password: … in YAML or JSON, to the end of the line or of the indented block
  - '[APSTapst](?i:assw(?:or)?d|assphrase|wd|ecret(?:_key_base)?|oken|(?:pi|ccess|ccount|ecret|rivate)[_-]?key)(?:["''][ \t]{0,8}:[ \t]*+|:[ \t]++)("(?:[^"\\\n]++|\\.)*+"?|''[^''\n]*+''?|[|>][^\n]*+(?:(?>\n++[ \t][^\n]*+))*+|[^\r\n]++)'
  # A kubeconfig's client key
  - 'client-key-data["'']?:[ \t]*+([^\s,]++)'
  # A private key in PEM form
  - 'PRIVATE KEY-----\s*+((?!-----)(?:(?>[^-]++|-(?!----)))++)'

# Annotations in which a tool keeps a copy of the object, or a credential.
annotations:
  - kubectl.kubernetes.io/last-applied-configuration
  - kapp.k14s.io/original
  - objectset.rio.cattle.io/applied
  - banzaicloud.com/last-applied
  - openshift.io/token-secret.value
