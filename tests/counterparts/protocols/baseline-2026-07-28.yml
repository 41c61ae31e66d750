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
  - sep-2164-resource-not-found
  - input-required-result-non-tool-request
  - caching:sep-2549-prompts-list-caching-hints
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints
  # A tool cannot use the client's model or its roots. Each of these needs a tool that does.
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
  - input-required-result-capability-check
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  # A tool cannot send a form of its own. These want one named `user_name`, the second with no `requestState`.
  - input-required-result-basic-elicitation
  - input-required-result-ignore-extra-params
