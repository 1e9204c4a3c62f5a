PYTHON ?= python3
VENV ?= .venv
# The default Linux build of torch brings gigabytes of CUDA. pip prefers a CPU build of this release
# where it finds one, so set TORCH_INDEX to PyTorch's index of CPU builds unless pip knows of one already.
TORCH ?= torch==2.13.0
TORCH_INDEX ?=

RUN := $(VENV)/bin/python
INSTALL := $(RUN) -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint open3d

demo: open3d
	@$(RUN) examples/demo.py $(if $(FILE),"$(FILE)")

test: $(VENV)/.dev $(VENV)/.torch open3d
	$(RUN) -m pytest

lint: $(VENV)/.dev $(VENV)/.torch
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

# Everything but the Open3D helpers works without Open3D, so a failure here is reported and stops nothing.
open3d: $(VENV)/.core
	@$(RUN) -c "import open3d" 2>/dev/null || sh scripts/install-open3d.sh $(RUN) \
		|| echo "Going on without Open3D." >&2

$(RUN):
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.core: pyproject.toml | $(RUN)
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) --editable ".[dev]"
	@touch $@

$(VENV)/.torch: | $(RUN)
	@echo "Installing $(TORCH). On Linux, TORCH_INDEX=<PyTorch's CPU index> avoids a CUDA download."
	$(INSTALL) "$(TORCH)" $(if $(TORCH_INDEX),--extra-index-url "$(TORCH_INDEX)")
	@touch $@
