# Read after the Makefile by `make lint`. One target for each file, so that they run in parallel.
# `make -f Makefile -f .ci/lint.mk tidy/src/base/text.c` checks a single file.
CODE := $(sort $(shell find src ui arch packaging tests -name '*.[ch]' -o -name '*.cpp' -o -name '*.hpp'))
TIDY := $(addprefix tidy/,$(filter %.c %.cpp,$(CODE)))
WERROR := $(addprefix werror/,$(SOURCES))
SCRIPTS := $(shell grep -rlE '^.!/bin/(ba)?sh' .ci packaging tests --exclude='*.py*')
TYPED_PYTHON := $(wildcard tests/bench/*.py tests/corpus/*.py tests/harness/*.py tests/targets/*.py \
	tests/rig/*.py tests/soak/*.py tests/vm/*.py tests/fuzz/*.py)

.PHONY: linters circles format python shell javascript $(TIDY) $(WERROR)
linters: format circles python shell javascript $(WERROR) $(TIDY)

format:
	@clang-format --dry-run -Werror $(CODE)

circles: $(OBJECTS)
	@.ci/circles $(BUILD)/obj $^

python:
	flake8 tests
	mypy --strict --cache-dir $(BUILD)/mypy $(TYPED_PYTHON)

shell:
	shellcheck $(SCRIPTS)

# A node that is not Debian's own does not look where Debian keeps eslint's modules.
javascript:
	NODE_PATH=/usr/share/nodejs eslint --no-eslintrc -c .ci/eslint.json -f unix src/report/html

# Optimised, since gcc finds some faults only then.
$(WERROR): werror/%:
	@$(CC) $(PROJECT_FLAGS) $(WARNINGS) -Werror -O2 -S $* -o /dev/null

# Without carets, clang does not print a count of the warnings that it suppressed. The analyser
# spends most of its time deep in a few functions; a tighter limit there keeps CI short.
$(TIDY): tidy/%:
	@clang-tidy --quiet $* -- -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=30000 \
		$(if $(filter %.cpp,$*),-std=gnu++17,$(PROJECT_FLAGS) -include .ci/analyzer.h) \
		$(if $(findstring targets/mpi,$*),$(patsubst -I%,-isystem %,$(shell pkg-config --cflags ompi-c))) \
		$(if $(findstring targets/python,$*),$(patsubst -I%,-isystem %,$(shell pkg-config --cflags python3))) \
		$(if $(findstring corpus/,$*),-isystem tests/targets -fopenmp) \
		$(if $(findstring targets/glib,$*)$(findstring corpus/libraries,$*),$(patsubst -I%,-isystem %,$(shell pkg-config --cflags glib-2.0)))
