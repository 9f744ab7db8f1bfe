- id: difftool-check
  name: difftool check
  description: Run the changed notebooks, compare their outputs by meaning, and exercise their controls
  entry: difftool check
  # Notebooks import the project's own packages, so the hook runs in the active environment.
  language: system
  files: \.ipynb$
  exclude: \.ipynb_checkpoints/
  require_serial: true
