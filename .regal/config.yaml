project:
  roots:
    - policies
    - opa

rules:
  imports:
    unresolved-reference:
      # Data files, the rules that are found by path, and what the build adds.
      except-paths: [data.config, data.config.**, data.redaction, data.rules, data.rules.**, data.bundle.**]
  performance:
    with-outside-test-context:
      # It does not count a test's helper functions as tests.
      ignore:
        files: ["*_test.rego"]
  style:
    external-reference:
      # A test's helper names the decision, the fixtures and the settings that it replaces.
      ignore:
        files: ["*_test.rego"]
