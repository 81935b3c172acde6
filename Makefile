PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/ready
	$(BIN)/elsewise demo

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# DATA is a folder with tables/*.csv; docs/benchmarks.md says where they come from.
bench: .bench/ready
	$(if $(DATA),,$(error Name the data: make bench DATA=path/to/data))
	.bench/bin/python benchmarks/counterfactuals/side_by_side.py "$(DATA)"

# NICE and DiCE pin old releases of NumPy and pandas, though they run on the current ones.
.bench/ready: pyproject.toml
	$(PYTHON) -m venv .bench
	.bench/bin/python -m pip install --editable . treecf lime shap raiutils jsonschema tqdm xgboost-cpu pacex cfnow
	.bench/bin/python -m pip install --no-deps NICEx dice-ml
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[all,dev]"
	touch $@
