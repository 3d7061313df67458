# The root Makefile calls these targets. RDMAVM is the path of an rdmavm binary.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:

RDMAVM := rdmavm
ROOT := $(abspath ..)
BUILD := $(ROOT)/.build
EXPORTER := $(BUILD)/rdmanl-exporter

# Debian's packages are unpacked into rdmavm's cache, so no service is installed.
debian = $(or $(shell $(BUILD)/debfetch trixie $(1)),$(error cannot fetch $(1)))/usr/bin/$(1)
PROMTOOL = $(call debian,promtool)
# systemd 255 and later start services through a second program.
WITH_SYSTEMD = $(addprefix -with ,/lib/systemd/systemd $(wildcard /usr/lib/systemd/systemd-executor))

GUEST = $(RDMAVM) -env RDMATEST_REQUIRE=1 -with $(EXPORTER)
GUEST_TEST = CGO_ENABLED=0 go test ./cmd/rdmanl-exporter -count=1 -vet=off
# A skip in a guest is a failure.
STRICT = -json | $(BUILD)/strict

.PHONY: test test-host test-rules test-unit test-guest test-oldest test-bare soak bench tools systemd

test: test-host test-rules test-unit test-guest test-oldest test-bare

tools:
	@CGO_ENABLED=0 go build -o $(BUILD)/ ./cmd/rdmanl-exporter
	@CGO_ENABLED=0 go build -C $(ROOT) -o $(BUILD)/ ./cmd/rdmavm/internal/debfetch ./internal/test/tools/strict

test-host:
	go test -race ./...

# The alert rules on made-up series, and the syntax of the manual's queries.
# test-guest runs both on real scrapes.
test-rules: tools
	$(PROMTOOL) check rules --lint-fatal deploy/alerts.yml
	$(PROMTOOL) test rules deploy/alerts_test.yml
	sed -n '/^```promql/,/^```/p' $(ROOT)/docs/exporter.md | grep '^[^`#]' | \
		xargs -d '\n' -n 1 $(PROMTOOL) --experimental promql format >/dev/null

systemd:
	@command -v systemd-analyze >/dev/null || $(ROOT)/scripts/install-packages systemd

# verify wants the program to exist. With --recursive-errors, a warning fails it too.
test-unit: tools systemd
	sed 's|/usr/local/bin/rdmanl-exporter|$(EXPORTER)|' deploy/rdmanl-exporter.service >$(EXPORTER).service
	systemd-analyze verify --recursive-errors=no $(EXPORTER).service
	cat $(EXPORTER).service deploy/netns-all.conf >$(EXPORTER)-all.service
	systemd-analyze verify --recursive-errors=no $(EXPORTER)-all.service
	@# verify accepts these. The unit's comments say what each would break.
	! grep -E '^(PrivateNetwork|ProtectProc|PrivatePIDs|RestartPreventExitStatus)=' $(EXPORTER)-all.service

# TestManual needs the checkout, which a guest does not have. test-oldest has cgroup v1.
test-guest: tools systemd
	$(GUEST_TEST) -tags integration,adapter -skip 'TestManual|CgroupV1' \
		-exec '$(GUEST) -cards -also-load bonding $(WITH_SYSTEMD) -with ip,$(call debian,prometheus),$(PROMTOOL)' $(STRICT)

# These unload ib_core, which the test adapter would prevent.
MODULE_TESTS := TestLoadsNoModule|TestDriversAreReloaded

test-oldest: tools
	for kernel in 5.10 6.1; do \
		$(GUEST_TEST) -tags integration,bare -run 'TestLifeOfADevice|TestOwnerLimit|TestServerHasNoPrivilege|CgroupV1|$(MODULE_TESTS)' -exec "$(GUEST) -kernel $$kernel" $(STRICT); done

test-bare: tools
	$(GUEST_TEST) -tags integration,bare -run 'TestBare|TestServesOnAnyKernel' -exec '$(GUEST) -load none' $(STRICT)
	$(GUEST_TEST) -tags integration,bare -run '$(MODULE_TESTS)' -exec '$(GUEST)' $(STRICT)

soak: tools
	$(GUEST_TEST) -tags integration -run 'TestScrapesDuringHotPlug|TestLivesInASmallCgroup' -v -timeout 60m -exec '$(GUEST) -env RDMANL_SOAK=1'

bench: tools
	$(GUEST_TEST) -tags integration -run '^$$' -bench . -benchtime 21x -timeout 0 -exec '$(GUEST) -parallel-cpus -memory 6144 -timeout 60m'
	@# With -icount the guest's clocks count instructions. On two CPUs they would count one's spinning while the other waits for its turn.
	$(GUEST_TEST) -tags integration,adapter -run '^$$' -bench Scrape -benchtime 3x -timeout 0 \
		-exec '$(GUEST) -accel tcg -cpus 1 -qemu "-icount shift=0,sleep=off" -memory 2048 -timeout 60m -cards -with ip,$(call debian,prometheus-node-exporter)'
