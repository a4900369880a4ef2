# make bench BOARD=nucleo_h743 [MODEL=my.tflite] [ON=renode|fast|board] [ARGS=--why]
# make bench [SUITE=my.toml] [ON=...]     runs a suite file
PYTHON ?= python3
export BOARD MODEL MODELS ON SUITE IMAGES

VENV := .venv/bin
CYCLEBOOK := $(VENV)/python -m cyclebook
BASELINE := benchmarks/baseline.jsonl
RESULTS := build/results.jsonl

.PHONY: picture commands tables predictions bench gate baseline classical classical-cost classical-whole test lint lint-workflow history mlperf silicon wide soft-curves streaming validate evaluate search example energy speed lock

ifeq ($(if $(SUITE),,$(BOARD)$(MODEL)),)
bench: .venv/installed
	@$(if $(BOARD)$(MODEL),echo "A suite names its own boards and models; BOARD and MODEL are not used." >&2)
	@$(CYCLEBOOK) suite $${ON:+--on "$$ON"} $(ARGS) -- "$${SUITE:-cyclebook.toml}"
else
# MODEL is one path, even with spaces in it, or else a list.
bench: .venv/installed
	@if [ -e "$$MODEL" ]; then set -- "$$MODEL"; else set -- $$MODEL; fi; \
	$(CYCLEBOOK) run --board "$${BOARD:-nucleo_h743}" --on "$${ON:-renode}" $(ARGS) -- "$$@"
endif

# Holds our own suite to its baseline. The check runs even if an entry failed, and then fails too.
gate: .venv/installed
	@rm -f $(RESULTS)
	-$(CYCLEBOOK) suite --fresh --out $(RESULTS)
	$(CYCLEBOOK) check $(BASELINE) $(RESULTS) --strict --markdown build/gate.md --junit build/gate.xml

baseline: .venv/installed
	$(CYCLEBOOK) suite --out $(RESULTS)
	$(CYCLEBOOK) check $(BASELINE) $(RESULTS) --accept

# The steps of docs/tutorial.md.
EVALUATE := cd build/example && ../../$(CYCLEBOOK) evaluate --data test.npz --validation validation.npz \
	--labels PEN,ABD,FEL,IR,ER,TRAP,ROW --board "$${BOARD:-nucleo_l4r5}"
example: .venv/installed-recipes
	@mkdir -p build/example && rm -f build/example/results.jsonl
	$(VENV)/python models/watch_example.py build/example 2> build/example/training.log \
		|| { tail build/example/training.log; exit 1; }
	$(EVALUATE) svm.joblib neighbours.joblib mlp.tflite cnn.tflite tcn.tflite gru.tflite \
		--baselines train.npz --min-accuracy 0.85 --max-flash-bytes 32768 --save results.jsonl
	$(CYCLEBOOK) report build/example/results.jsonl --out build/example/report.html
	$(EVALUATE) evaluated/baseline_boosting.joblib --calibrate platt
	$(EVALUATE) mlp.tflite cnn.tflite --cascade --positive ROW --recall 0.9 --prevalence 0.02 --window-rate 1

test: .venv/installed-dev
	$(VENV)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/python -m mypy
	$(VENV)/lint-imports

lint-workflow: .venv/actionlint/bin/actionlint
	$< docs/cyclebook.yml

.venv/actionlint/bin/actionlint: | .venv/installed
	$(VENV)/python .ci/install_actionlint.py .venv/actionlint

# Benchmarks: docs/performance.md and docs/evidence.md say what each needs.
mlperf: .venv/installed-dev
	$(VENV)/python benchmarks/mlperf_tiny.py "$$MODELS" $(ARGS)

silicon: .venv/installed-dev
	$(VENV)/python benchmarks/silicon.py "$$IMAGES" $(ARGS)

wide: .venv/installed-dev
	$(VENV)/python benchmarks/wide.py $$MODELS $(ARGS)

soft-curves: .venv/installed-dev
	$(VENV)/python benchmarks/soft_curves.py $(ARGS)

streaming: .venv/installed-dev
	$(VENV)/python benchmarks/streaming.py

energy: .venv/installed-dev
	$(VENV)/python benchmarks/energy_estimate.py "$$IMAGES"
	$(VENV)/python benchmarks/energy_trace.py

validate: .venv/installed-dev
	$(VENV)/python benchmarks/validate.py $(ARGS)

speed: .venv/installed-dev
	$(VENV)/python benchmarks/speed.py $(ARGS)

commands: .venv/installed-dev
	$(VENV)/python benchmarks/commands.py $(ARGS)

evaluate: .venv/installed-dev
	$(VENV)/python benchmarks/evaluate.py $$MODELS

classical: .venv/installed-dev
	$(VENV)/python benchmarks/classical.py $(ARGS)

classical-whole: .venv/installed-dev
	$(VENV)/python benchmarks/classical_whole.py $(ARGS)

classical-cost: .venv/installed-dev
	$(VENV)/python benchmarks/classical_cost.py $(ARGS)

# After a change to the kernels or the timing model; a test says when.
tables: .venv/installed
	for board in boards/*/; do $(CYCLEBOOK) table --board "$$board" --out "$$board/latency.json" $(ARGS) || exit; done

predictions: .venv/installed-dev
	$(VENV)/python benchmarks/predictions.py $$MODELS $(ARGS)

search: .venv/installed-dev .venv/installed-recipes
	$(VENV)/python benchmarks/search.py $(ARGS)

picture: .venv/installed-dev
	$(VENV)/python benchmarks/picture.py

history: .venv/installed-dev
	$(VENV)/python benchmarks/history.py $(ARGS)

lock: .venv/installed-dev
	$(VENV)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --extra recipes --no-header --no-annotate \
		pyproject.toml --output-file requirements.txt

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) .ci/install.py $@

.venv/installed-%: .venv/installed
	@$(VENV)/python .ci/install.py $@
