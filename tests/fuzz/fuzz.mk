# Included by the Makefile: the fuzzers. See docs/contributing/testing.md.
FUZZ_SECONDS ?= 60
FUZZ_ONLY ?=
FUZZ_CFLAGS = $(SANITIZE) -gline-tables-only -fsanitize=fuzzer-no-link
HARNESS_SOURCES = $(filter-out %/libfuzzer.c %/replay.c %/specimen.c,$(wildcard tests/fuzz/*.c))
HARNESSES = $(HARNESS_SOURCES:%.c=$(BUILD)/obj/%.o)
# Older releases have libFuzzer in clang's own packages, and no libclang-rt-dev.
LINKS_LIBFUZZER = echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' | \
	clang -fsanitize=fuzzer,address -xc - -o $(BUILD)/empty-fuzzer 2>/dev/null

.PHONY: fuzz
fuzz:
	@packaging/install build test $(if $(filter x86_64,$(shell uname -m)),cross)
	@mkdir -p $(BUILD) && $(LINKS_LIBFUZZER) || packaging/install fuzz
	@$(MAKE) $(AGAIN) -s all
	@$(MAKE) $(AGAIN) -s $(BUILD)/fuzz/fuzzer BUILD=$(BUILD)/fuzz CC=clang CFLAGS='$(FUZZ_CFLAGS)'
	@LOCKWATCH=$(abspath $(if $(filter aarch64,$(LOCKWATCH_CPU)),$(CROSS),$(BUILD))/lockwatch) \
		PYTHONPATH=tests $(PYTHON) tests/fuzz/fuzz.py \
		$(BUILD)/fuzz/fuzzer --seconds $(FUZZ_SECONDS) $(if $(FUZZ_ONLY),--only $(FUZZ_ONLY))

$(BUILD)/fuzzer: $(BUILD)/obj/tests/fuzz/libfuzzer.o $(HARNESSES) $(BUILD)/liblockwatch.a
	$(LINK) -fsanitize=fuzzer -o $@

$(BUILD)/unit/replay: $(BUILD)/obj/tests/fuzz/replay.o $(HARNESSES) $(BUILD)/liblockwatch.a
	@mkdir -p $(@D)
	$(LINK) -o $@

unit: $(BUILD)/unit/replay

-include $(wildcard $(BUILD)/obj/tests/fuzz/*.d)
