# Included by the Makefile: the aarch64 cross build and its VM. See docs/contributing/testing.md.
CROSS = build/aarch64
CROSS_CC = aarch64-linux-gnu-gcc
SYSROOT = $(CROSS)/sysroot
VM_TESTS ?= tests/e2e/aarch64

.PHONY: aarch64 vm test-aarch64
aarch64:
	@packaging/install cross
	@tests/vm/aarch64-sysroot $(SYSROOT)
	@$(MAKE) $(AGAIN) all BUILD=$(CROSS) UNPACKED=$(SYSROOT)/usr AR=aarch64-linux-gnu-ar \
		CC='$(CROSS_CC) --sysroot=$(SYSROOT)'

$(CROSS)/agent: tests/vm/agent.c
	$(CROSS_CC) -D_GNU_SOURCE -O2 $(WARNINGS) $< -o $@

$(CROSS)/initrd: $(CROSS)/agent tests/vm/init tests/vm/make-initrd $(SYSROOT)/.packages
	tests/vm/make-initrd $(SYSROOT) $< $@

vm:
	@packaging/install cross vm
	@$(MAKE) $(AGAIN) aarch64
	@$(MAKE) $(AGAIN) $(CROSS)/initrd

test-aarch64: vm deps
	@$(MAKE) $(AGAIN) all # it opens a core from the VM
	LOCKWATCH_CPU=aarch64 LOCKWATCH=$(abspath $(CROSS))/lockwatch \
		$(PYTHON) -m pytest $(PYTEST_FLAGS) $(VM_TESTS)
