PYTHON ?= python3
BIN := .venv/bin
MAVEN := mvn --batch-mode --no-transfer-progress --file jvm/pom.xml
# OpenMP's threads would otherwise spin on a core that the other test process needs.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile
JVM_SOURCES := $(shell find jvm -name target -prune -o -type f -not -name '*.pyc' -print)
C_SOURCES := $(filter %.c %.h %.cpp %.cu,$(JVM_SOURCES) $(wildcard benchmarks/* tests/kernels/* tests/support/*/*))

.PHONY: setup demo test test-heavy lint format bench gpu-bundle maven-repository clean

setup: .venv/.dflow

demo: .venv/.dflow
	$(BIN)/python examples/vowels.py

test: .venv/.dflow
	$(MAVEN) test
	$(PYTEST)

test-heavy: .venv/.dflow .venv/.peers .venv/.simulated-gpu
	$(MAVEN) --activate-profiles peers test
	$(PYTEST) -m heavy

lint: .venv/.dflow .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(MAVEN) --activate-profiles peers --quiet spotless:check

format: .venv/.lint
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(C_SOURCES)
	$(MAVEN) --activate-profiles peers --quiet spotless:apply

bench: .venv/.dflow .venv/.peers .venv/.forecasters
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/text_jobs.py
	.venv/forecasters/bin/python benchmarks/forecasters.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/engines.py
	$(BIN)/python benchmarks/spark_predict.py
	$(BIN)/python benchmarks/exchange.py
	$(BIN)/python benchmarks/one_step.py

gpu-bundle: .venv/.dflow
	$(BIN)/python jvm/cudnn/bundle/build.py

# PLATFORMS=linux-x86_64,linux-arm64 narrows the native code from all four platforms.
REPOSITORY := dist/maven
maven-repository:
	$(PYTHON) jvm/build_repository.py "$(REPOSITORY)" $(if $(PLATFORMS),--platforms="$(PLATFORMS)")

clean:
	rm -rf .venv dflow/_jvm/jars jvm/*/target jvm/target

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The build backend runs Maven, so a change to the Java sources installs again.
.venv/.dflow: pyproject.toml $(wildcard dflow/*/*.json) $(JVM_SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@

# The simulated GPU needs NVIDIA's headers too. PyTorch pins the same wheels, so it comes first.
.venv/.simulated-gpu: pyproject.toml | .venv/.peers
	$(BIN)/python -m pip install --quiet --editable ".[cuda]" "nvidia-cuda-crt==13.*" "nvidia-cuda-cccl==13.*"
	touch $@

# These peers pin other versions, so they get an environment that only borrows from the main one.
SITE := -c "import sysconfig; print(sysconfig.get_path('purelib'))"
.venv/.forecasters: | .venv/.peers
	$(BIN)/python -m venv .venv/forecasters
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$(.venv/forecasters/bin/python $(SITE))/main.pth"
	.venv/forecasters/bin/python -m pip install --quiet "neuralforecast==3.*" datasets deprecated einops
	.venv/forecasters/bin/python -m pip install --quiet --no-deps granite-tsfm==0.3.12
	touch $@

.venv/.lint .venv/.peers: .venv/.%: pyproject.toml | .venv/.dflow
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
