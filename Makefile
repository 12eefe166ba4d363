PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo generated test test-full benchmark

install: .venv/installed

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m monai.bundle run training --config_file bundles/conformal_unet/configs/train.yaml \
		--output_dir runs/demo --pretrained False --image_size 64 --epochs 20

generated: install
	$(BIN)/python -m scripts.generate

# The tests start many processes, and each would compile the package again without its bytecode.
unexport PYTHONDONTWRITEBYTECODE

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'

.venv-label/installed: .venv/installed shared/monai_shapes/label/environment.py
	$(BIN)/monai-shapes install-label --environment .venv-label
	touch $@

test-full: test .venv-label/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

# nnU-Net holds timm back, so it has an environment of its own.
.venv-nnunet/installed:
	$(PYTHON) -m venv .venv-nnunet
	.venv-nnunet/bin/pip install --quiet nnunetv2==2.8.1
	touch $@

benchmark: install .venv-nnunet/installed
	$(BIN)/python -m scripts.benchmarks "$(DATA)" .venv-nnunet --skip $(SKIP)
