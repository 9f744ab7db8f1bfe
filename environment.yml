# conda env create -f environment.yml && conda activate difftool
name: difftool
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9
  - graphviz
  - hypothesis>=6.100
  - huggingface_hub>=0.26
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.8
  - nbval>=0.11
  - numba>=0.61
  - numpy>=2.1
  - pygraphviz>=1.14
  - pytest>=8
  - pytest-xdist>=3.6
  - python-graphviz>=0.20
  - safetensors>=0.4
  - scikit-learn>=1.5
  - scipy>=1.13
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - pip
  - pip:
      - --editable .
