# make book                       run the chapters and build the HTML
# make test                       lint, types, tests, chapters, and the built pages in Chromium
# make refresh [NAME=chapter]     run chapters and store their outputs
# make results NAME=experiment    run or resume book/experiments/<experiment>.py

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
READY := .venv/.installed

# Processes run side by side, so BLAS gets one thread in each.
export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1
# Chapters run in the environment's own kernel, with its inline figures, away from the network.
export PATH := $(BIN):$(PATH)
export JUPYTER_PREFER_ENV_PATH := 1
export PYTHONSTARTUP := $(CURDIR)/book/_tools/isolate.py
unexport MPLBACKEND

PYTEST := "$(BIN)/pytest" -q -n auto --maxprocesses 4
BUILD := rm -rf _build/html _build/.doctrees && "$(BIN)/jupyter-book" build . -q -W --keep-going

.PHONY: book test lint unit chapters site refresh results
.NOTPARALLEL:

book: $(READY)
	export BOOK_EXECUTE=force && $(BUILD)
	@echo "The book is at $(CURDIR)/_build/html/index.html"

test: lint unit chapters site

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/mypy"

unit: $(READY)
	$(PYTEST) --dist worksteal tests

chapters: $(READY)
	$(PYTEST) --dist loadfile --nbval --nbval-current-env $(wildcard book/*.ipynb)

site: $(READY)
	$(BUILD)
	$(PYTEST) -m site tests/test_site.py

refresh: $(READY)
	"$(BIN)/python" book/_tools/refresh.py $(NAME:%=book/%.ipynb)

results: $(READY)
	$(if $(NAME),,$(error Give NAME=, one of: $(basename $(notdir $(wildcard book/experiments/[a-z]*.py)))))
	cd book && "$(BIN)/python" -m experiments.$(NAME)

$(READY): requirements.txt pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
	touch $@
