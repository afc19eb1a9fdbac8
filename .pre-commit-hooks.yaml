- id: tvmscript-tx-check
  name: tvmscript-tx check
  description: Build every TVMScript definition, and list errors and warnings. Runs the files.
  entry: tvmscript-tx check --force-exclude
  language: python
  files: \.(py|ipynb)$
  require_serial: true

- id: tvmscript-tx-check-static
  name: tvmscript-tx check --static
  description: List the errors in TVMScript that can be found without running the files.
  entry: tvmscript-tx check --static --force-exclude
  language: python
  files: \.(py|ipynb)$
  require_serial: true

- id: tvmscript-tx-build
  name: tvmscript-tx build
  description: Regenerate NAME_tx.py beside each script.
  entry: tvmscript-tx build --force-exclude
  language: python
  types: [python]
  require_serial: true
