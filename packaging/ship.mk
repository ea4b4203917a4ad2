# Included by the Makefile: the static binary, installation and packages. See docs/installing.md.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/lockwatch
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions
FISHDIR ?= $(DATADIR)/fish/vendor_completions.d

VERSION = $(shell sed -n 's/.*define LOCKWATCH_VERSION "\(.*\)"/\1/p' src/cli/run.h)
# What the shared libraries would have brought along.
STATIC_LIBS = -lunwind -lbz2
SHARE = $(BUILD)/share
COMPLETIONS = $(addprefix $(SHARE)/lockwatch.,bash zsh fish)
INSTALLED = $(BUILD)/lockwatch $(SHARE)/lockwatch.1 $(COMPLETIONS)
DOCUMENTS = LICENSE $(wildcard docs/*.md)
DESCRIBE_OBJECTS = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard packaging/describe/*.c))

.PHONY: static install uninstall deb dist
static: $(BUILD)/lockwatch-static $(BUILD)/lockwatch-static.notices

$(BUILD)/lockwatch-static: $(MAIN) $(BUILD)/liblockwatch.a
	$(CC) -static -pthread $(CFLAGS) $(LDFLAGS) $^ $(LIB_DIRS) \
		-Wl,--start-group $(LIBS) $(STATIC_LIBS) -Wl,--end-group -Wl,-Map,$@.map -o $@

# The link map names each archive that the linker took something from.
$(BUILD)/lockwatch-static.notices: $(BUILD)/lockwatch-static packaging/notices LICENSE
	packaging/notices $$(sed -n 's/^\([^ ]*\.a\)(.*/\1/p' $<.map | \
		grep -v liblockwatch | sort -u) >$@.partial
	@mv $@.partial $@

$(BUILD)/describe: $(DESCRIBE_OBJECTS) $(BUILD)/liblockwatch.a
	$(LINK) -o $@

$(COMPLETIONS): $(SHARE)/lockwatch.%: $(BUILD)/describe
	@mkdir -p $(@D)
	$< $* >$@.partial
	@mv $@.partial $@

$(SHARE)/lockwatch.1: docs/lockwatch.1.scd $(BUILD)/describe
	@command -v scdoc >/dev/null || \
		{ echo 'The man page needs scdoc: install it, or run "make deps".' >&2; exit 1; }
	@mkdir -p $(@D)
	$(BUILD)/describe manual <$< >$@.scd
	scdoc <$@.scd >$@.partial
	@mv $@.partial $@

install: $(INSTALLED)
	install -D -m 755 $(BUILD)/lockwatch "$(DESTDIR)$(BINDIR)/lockwatch"
	install -D -m 644 $(SHARE)/lockwatch.1 "$(DESTDIR)$(MANDIR)/man1/lockwatch.1"
	install -D -m 644 $(SHARE)/lockwatch.bash "$(DESTDIR)$(BASHDIR)/lockwatch"
	install -D -m 644 $(SHARE)/lockwatch.zsh "$(DESTDIR)$(ZSHDIR)/_lockwatch"
	install -D -m 644 $(SHARE)/lockwatch.fish "$(DESTDIR)$(FISHDIR)/lockwatch.fish"
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)" $(DOCUMENTS)

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/lockwatch" "$(DESTDIR)$(MANDIR)/man1/lockwatch.1" \
		"$(DESTDIR)$(BASHDIR)/lockwatch" "$(DESTDIR)$(ZSHDIR)/_lockwatch" \
		"$(DESTDIR)$(FISHDIR)/lockwatch.fish"
	for name in $(notdir $(DOCUMENTS)); do rm -f "$(DESTDIR)$(DOCDIR)/$$name"; done
	[ ! -d "$(DESTDIR)$(DOCDIR)" ] || rmdir --ignore-fail-on-non-empty "$(DESTDIR)$(DOCDIR)"

deb: $(INSTALLED)
	rm -rf $(BUILD)/deb
	@$(MAKE) -s install DESTDIR="$(abspath $(BUILD))/deb/debian/lockwatch" PREFIX=/usr \
		ZSHDIR=/usr/share/zsh/vendor-completions
	CC="$(CC)" packaging/make-deb $(BUILD)/deb $(VERSION) $(BUILD)

dist:
	@[ -e .git ] || { echo "make dist packs the last commit, so it needs a git clone." >&2; exit 1; }
	@git diff --quiet HEAD || echo "Changes that are not committed are left out." >&2
	@mkdir -p $(BUILD)
	git archive --prefix=lockwatch-$(VERSION)/ -o $(BUILD)/lockwatch-$(VERSION).tar.gz HEAD

-include $(DESCRIBE_OBJECTS:.o=.d)
