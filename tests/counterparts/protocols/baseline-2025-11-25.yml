# Features that toolcell does not offer. An entry that passes fails the run.
server:
  # toolcell serves tools only: no resources, prompts or completion.
  - completion-complete
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  - resources-subscribe
  - resources-unsubscribe
  # A tool cannot use the client's model.
  - tools-call-sampling
  # A tool cannot send a form of its own. Only the host asks, and only for a yes.
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
