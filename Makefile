# docs/testing.md explains these targets. Each installs what it needs.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:

BUILD := $(CURDIR)/.build
RDMAVM := $(BUILD)/rdmavm
MODULES := . exporter exporter/deploy/dashboard internal/dist internal/test/bench
KERNELS := 5.10 6.1 6.12 latest
PLATFORMS := linux/arm64 linux/386 linux/s390x darwin/arm64 windows/amd64
ALL_TAGS := integration,siw,adapter,bare,topo,uapi,qemu,apidiff,prometheus

# What each kernel's guests get beside rxe.
TAGS_5.10 := integration
TAGS_6.1 := integration
TAGS_6.12 := integration,adapter
TAGS_latest := integration,adapter,siw
EXTRAS_6.12 := -cards
EXTRAS_latest := $(EXTRAS_6.12) -siw

# Bookworm's own iproute2 predates `rdma monitor`.
RDMA = $(or $(shell $(BUILD)/debfetch bookworm-backports iproute2 || $(BUILD)/debfetch trixie iproute2),$(error cannot fetch iproute2))/usr/bin/rdma
ALSO_LOAD := -also-load 8021q,bonding,bridge,ipvlan,tun,vxlan,nvme_rdma,nvmet_rdma
GUEST = $(RDMAVM) -env RDMATEST_REQUIRE=1 -env RDMANL_SOAK=$(SOAK) -timeout $(TIMEOUT) \
	$(ALSO_LOAD) \
	-with $(RDMA),ip,rping,ibv_rc_pingpong,ib_write_bw
KERNEL_TESTS := ./internal/test/kernel
GUEST_PACKAGES := ./verbs ./rdmatest ./inventory ./internal/netdev ./internal/platform ./cmd/rdmanl
# The program strict reads these tests' output, and fails if any was skipped.
STRICT_TEST = go test -json -count=1 -vet=off -timeout $(TIMEOUT)
STRICT = | $(BUILD)/strict

SOAK := 0
TIMEOUT := 15m
FUZZTIME := 3m
# Where test-library-KERNEL leaves the exchanges that it records.
RECORDED := $(BUILD)/recorded

# What make dist builds: the version that the programs print, which is also the image's tag,
# the image's name, and the time of every file. The same values give the same bytes.
VERSION ?= $(shell git describe --tags --match 'v*' --always --dirty)
IMAGE ?= localhost/rdmanl-exporter
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct),0)

.PHONY: dist test-dist demo quick test lint cross test-host test-guests test-race test-bare test-arm64 test-topo test-rdmavm test-exporter test-slurm \
	dashboard test-dashboard test-release baseline soak fuzz fixtures bench tools test-tools clean

demo: tools
	CGO_ENABLED=0 go build -o $(BUILD)/ ./internal/test/demo ./cmd/rdmanl
	$(RDMAVM) -with $(BUILD)/rdmanl $(BUILD)/demo

quick:
	for module in $(MODULES); do go -C $$module vet -tags $(ALL_TAGS) ./...; done
	for module in . exporter exporter/deploy/dashboard; do go -C $$module test ./...; done

# An emulated guest keeps one core busy, so the guests run in two lanes. The pipe carries nothing:
# unlike &, it lets Ctrl-C reach both. The second lane's output is shown when both have ended.
two-lanes = trap 'cat $(BUILD)/second-lane.log' EXIT; $(MAKE) $(2) >$(BUILD)/second-lane.log 2>&1 | $(MAKE) $(1) </dev/null

test: lint cross test-release test-host
	+$(call two-lanes,test-guests test-race test-bare,test-exporter test-arm64 test-topo test-dashboard test-dist test-rdmavm test-slurm)

dist:
	rm -rf $(BUILD)/dist.part
	go -C internal/dist run . -root $(CURDIR) -out $(BUILD)/dist.part -version '$(VERSION)' -image '$(IMAGE)' -time '$(SOURCE_DATE_EPOCH)'
	rm -rf $(BUILD)/dist && mv $(BUILD)/dist.part $(BUILD)/dist

tools:
	@scripts/install-packages qemu-system-x86 xz-utils zstd debian-archive-keyring
	@CGO_ENABLED=0 go build -o $(BUILD)/ ./cmd/rdmavm ./cmd/rdmavm/internal/debfetch ./internal/test/tools/strict

test-tools: tools
	@scripts/install-packages gcc libc6-dev iproute2 rdmacm-utils ibverbs-utils ibverbs-providers perftest

go-tool-%:
	@go -C internal/test/tools/$* build -o $(BUILD)/ tool

# The exporter's go.mod names a commit of the library, so test-dist checks that it is tidy.
lint: test-tools go-tool-golangci-lint go-tool-actionlint
	for module in $(MODULES); do cd $(CURDIR)/$$module; \
		[ $$module = exporter ] || go mod tidy -diff; go vet ./...; go vet -tags $(ALL_TAGS) ./...; $(BUILD)/golangci-lint run; done
	$(BUILD)/actionlint

cross:
	for platform in $(PLATFORMS); do for module in . exporter; do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go -C $$module vet -tags $(ALL_TAGS) ./...; done; done

# The checks of flags, JSON keys and metrics are plain tests, and run with the others.
test-release: tools go-tool-apidiff
	PATH="$(BUILD):$$PATH" $(STRICT_TEST) -tags apidiff ./internal/test/released $(STRICT)

baseline: go-tool-apidiff
	for module in . exporter; do PATH="$(BUILD):$$PATH" RDMANL_BASELINE=$(CURDIR)/internal/test/released/baseline \
		go -C $$module test -count=1 -tags apidiff -run '^TestReleased' ./...; done

# The version of the latest kernel, such as 7.3, and the source of its RDMA drivers.
LATEST = $(shell awk '/MAJOR|PATCHLEVEL/ { printf "%s%s", dot, $$3; dot = "." }' \
	$$($(BUILD)/debfetch latest linux-libc-dev)/usr/include/linux/version.h)

$(BUILD)/linux-source-%:
	rm -rf $@.part && mkdir -p $@.part
	tar -xf $$($(BUILD)/debfetch latest $(@F))/usr/src/$(@F).tar.xz -C $@.part --strip-components=1 $(@F)/drivers/infiniband
	mv $@.part $@

test-host: test-tools
	go test -race ./...
	go test -count=1 -coverprofile $(BUILD)/cover.out .
	go tool cover -func $(BUILD)/cover.out | awk 'END { if ($$NF + 0 < 90) { print "coverage is below 90%"; exit 1 } }'
	GOARCH=386 $(STRICT_TEST) . ./internal/nlsock ./internal/wholelist $(STRICT)
	$(STRICT_TEST) -tags uapi -run TestConstants . -headers $$($(BUILD)/debfetch latest linux-libc-dev)/usr/include $(STRICT)
	$(MAKE) $(BUILD)/linux-source-$(LATEST)
	$(STRICT_TEST) -tags uapi -run TestSource ./inventory/internal/counters -source $(BUILD)/linux-source-$(LATEST) $(STRICT)

# TestReplay and TestProof* also run on what the guests have just recorded.
test-guests: $(KERNELS:%=test-library-%) $(KERNELS:%=test-packages-%)
	$(STRICT_TEST) -run 'TestReplay|TestProof' . -fixtures $(RECORDED) $(STRICT)

test-library-%: test-tools
	@echo "The library on Linux $*"
	@rm -rf $(RECORDED)/linux-$* && mkdir -p $(RECORDED)/linux-$*
	@$(STRICT_TEST) -tags $(TAGS_$*) \
		-exec '$(GUEST) -kernel $* $(EXTRAS_$*) -out $(RECORDED)/linux-$*' $(KERNEL_TESTS) -record $(RECORDED)/linux-$* $(STRICT)

test-packages-%: test-tools
	@echo "The other packages on Linux $*"
	@# Tests named HandBuilt do not depend on the kernel, so one guest is enough for them. TestReleased needs the checkout.
	@$(STRICT_TEST) -tags $(TAGS_$*) -skip 'TestReleased$(if $(filter latest,$*),,|HandBuilt)' -exec '$(GUEST) -kernel $* $(EXTRAS_$*)' $(GUEST_PACKAGES) $(STRICT)
	@# The other tests of rdmafake ask the kernel nothing.
	@$(if $(findstring adapter,$(TAGS_$*)),$(STRICT_TEST) -tags $(TAGS_$*) -run TestAdapter -exec '$(GUEST) -kernel $* $(EXTRAS_$*)' ./rdmafake $(STRICT))

test-race: test-tools
	$(STRICT_TEST) -race -tags $(TAGS_latest) -run '$(RACE_TESTS)' -exec '$(GUEST) $(EXTRAS_latest)' $(KERNEL_TESTS) ./verbs ./rdmatest ./inventory $(STRICT)

RACE_TESTS := ^Test(Fault|Monitor|AdapterBlockedCall|AdapterStuck|Goroutines|Close$$|CQ$$|Watch|Cancel|SendInParallel)

test-bare: tools
	$(STRICT_TEST) -tags integration,bare -run TestBareNoCore -exec '$(RDMAVM) -load none' $(KERNEL_TESTS) $(STRICT)
	$(STRICT_TEST) -tags integration,bare -run TestBareNoDrivers -exec '$(RDMAVM) -load ib_core' $(KERNEL_TESTS) $(STRICT)
	$(STRICT_TEST) -tags bare -run TestBare -exec '$(RDMAVM) -load rdma_rxe,ib_uverbs,veth,macvlan' ./rdmatest $(STRICT)

# What may depend on the architecture: ioctls, rings, system calls and buffers of one page. The kernel
# has 16 KiB pages, since all the others have 4 KiB.
ARM64_ROOT = $(or $(shell $(BUILD)/debfetch -root arm64 trixie iproute2 rdmacm-utils ibverbs-utils ibverbs-providers),$(error cannot fetch arm64 programs))
ARM64_TEST = GOARCH=arm64 $(STRICT_TEST) -tags integration \
	-exec '$(RDMAVM) -kernel latest-16k -fail-on-warning -env RDMATEST_REQUIRE=1 -timeout $(TIMEOUT) $(ALSO_LOAD) -root $(ARM64_ROOT)'
ARM64_CHOSEN := ^Test(New|Pair|Hold|RpingAcrossAPair|Snapshot|Owners|Listeners|QPs|NetdevCounters|RateIsEthtools|InsideAPod|WithoutRtnetlink|Watch)$$
test-arm64: tools
	@scripts/install-packages qemu-system-arm
	$(ARM64_TEST) $(KERNEL_TESTS) ./verbs $(STRICT)
	$(ARM64_TEST) -run '$(ARM64_CHOSEN)' ./rdmatest ./inventory $(STRICT)

test-topo: test-tools
	$(STRICT_TEST) -tags integration,adapter,topo -run TestTopoOnQEMU \
		-exec '$(RDMAVM) -env RDMATEST_REQUIRE=1 -with ip -cards -qemu "$(strip $(file <cmd/rdmanl/testdata/topo.qemu))"' ./cmd/rdmanl $(STRICT)

test-rdmavm: test-tools
	@scripts/install-packages qemu-system-arm
	$(STRICT_TEST) -tags qemu ./cmd/rdmavm/... $(STRICT)

test-exporter: test-tools
	$(MAKE) -C exporter test RDMAVM=$(RDMAVM)

dashboard:
	mkdir -p $(BUILD)
	go -C exporter/deploy/dashboard run . >$(BUILD)/dashboard.json
	mv $(BUILD)/dashboard.json exporter/deploy/

test-dashboard: tools
	cd exporter/deploy/dashboard && $(STRICT_TEST) . $(STRICT)
	cd exporter && PATH="$(or $(shell $(BUILD)/debfetch trixie prometheus),$(error cannot fetch prometheus))/usr/bin:$$PATH" \
		$(STRICT_TEST) -tags prometheus -run '^TestDashboard' ./cmd/rdmanl-exporter $(STRICT)

# The first tests build a release and unpack it into $(UNPACKED). The guest runs what they unpacked.
UNPACKED := $(BUILD)/unpacked
test-dist: tools
	@scripts/install-packages skopeo umoci runc
	rm -rf $(UNPACKED)
	cd internal/dist && $(STRICT_TEST) -tags integration . -unpack $(UNPACKED) $(STRICT)
	cd internal/dist && $(STRICT_TEST) ./kube $(STRICT)
	cd internal/dist && $(STRICT_TEST) -tags integration -run '^TestContainer' \
		-exec '$(RDMAVM) -env RDMATEST_REQUIRE=1 -with runc,$(UNPACKED)' ./kube -unpacked $(UNPACKED) $(STRICT)

# Slurm is unpacked and not installed, so its daemons run only in the guest. The host gets just the libraries that it needs.
bookworm = $(or $(shell $(BUILD)/debfetch bookworm $(1)),$(error cannot fetch $(1)))
SLURM_PLUGINS = $(call bookworm,slurm-wlm-basic-plugins)/usr/lib/x86_64-linux-gnu/slurm-wlm
SLURM = $(SLURM_PLUGINS) $(addprefix $(call bookworm,slurm-client)/usr/bin/,sbatch scontrol sinfo srun) \
	$(wildcard $(foreach package,slurmctld slurmd munge,$(call bookworm,$(package))/usr/sbin/*))
test-slurm: test-tools
	@scripts/install-packages libdbus-1-3 libgcrypt20 libhwloc15 libjson-c5 liblua5.1-0 libmunge2 libnuma1 libreadline8 libyaml-0-2
	CGO_ENABLED=0 go build -o $(BUILD)/ ./cmd/rdmanl
	LD_LIBRARY_PATH=$(SLURM_PLUGINS) $(STRICT_TEST) -tags integration \
		-exec '$(GUEST) -with /bin/sh,head,$(BUILD)/rdmanl,$(CURDIR)/docs/checking.md $(addprefix -with ,$(SLURM))' \
		./internal/test/slurm -plugins $(SLURM_PLUGINS) $(STRICT)

soak: test-tools
	RDMANL_SOAK=1 go test -count=1 -run 'TestModel|TestChurn|TestRandomSnapshots|TestFilesFollowChanges' . ./rdmafake ./internal/wholelist ./inventory/internal/counters
	+$(call two-lanes,test-guests SOAK=1 TIMEOUT=60m,-C exporter soak RDMAVM=$(RDMAVM))

fuzz:
	for target in $$(go test -list ^Fuzz . | grep ^Fuzz); do go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) .; done

fixtures: $(KERNELS:%=test-library-%)
	rm -rf testdata/linux-* && mkdir -p testdata && cp -r $(RECORDED)/linux-* testdata/

# This guest's clocks count instructions, so its ratios repeat on a busy host.
COUNTING_GUEST = $(GUEST) -accel tcg -timeout 60m -qemu "-icount shift=0,sleep=off"

bench: test-tools
	go test -run '^$$' -bench . .
	go -C internal/test/bench test -run '^$$' -bench . -skip Churn -benchtime 1x -timeout 0 \
		-exec '$(COUNTING_GUEST) -memory 4096 -out $(BUILD)/chart' ./netlink -chart $(BUILD)/chart/performance.svg
	cp $(BUILD)/chart/performance.svg docs/
	@# Churn is random, and now and then forces a second dump, so one round is not enough.
	go -C internal/test/bench test -run '^$$' -bench Churn -benchtime 9x -timeout 0 -exec '$(COUNTING_GUEST) -memory 4096' ./netlink
	go -C internal/test/bench test -run '^$$' -bench . -benchtime 21x -timeout 0 -exec '$(GUEST) -parallel-cpus -timeout 60m' ./inventory
	go test -run '^$$' -bench Scale -benchtime 1x -timeout 0 -exec '$(COUNTING_GUEST) -cpus 1' ./rdmafake
	@scripts/install-packages libibverbs-dev
	gcc -O2 -shared -fPIC -o $(BUILD)/yield.so verbs/testdata/yield.c
	go test -run '^$$' -bench RoundTrip -benchtime 3x -timeout 0 -tags integration \
		-exec '$(COUNTING_GUEST) -cpus 1 -with $(BUILD)/yield.so' ./verbs -yield $(BUILD)/yield.so
	CGO_ENABLED=0 go build -o $(BUILD)/ ./cmd/rdmanl
	go test -run '^$$' -bench 'Check$$' -benchtime 11x -tags $(TAGS_latest) \
		-exec '$(COUNTING_GUEST) -with $(BUILD)/rdmanl $(EXTRAS_latest)' ./cmd/rdmanl
	go test -run '^$$' -bench Top -benchtime 3x -timeout 0 -tags $(TAGS_latest) \
		-exec '$(COUNTING_GUEST) -cpus 1 -memory 4096 -with sh $(EXTRAS_latest)' ./cmd/rdmanl
	go test -run '^$$' -bench 'Scale|Pods' -benchtime 1x -timeout 0 -tags $(TAGS_latest) \
		-exec '$(COUNTING_GUEST) -cpus 1 -memory 3072 -with sh $(EXTRAS_latest)' ./cmd/rdmanl
	go test -run '^$$' -bench LikeCards -benchtime 3x -exec '$(COUNTING_GUEST) -cpus 1' ./health
	$(MAKE) -C exporter bench RDMAVM=$(RDMAVM)

clean:
	rm -rf $(BUILD)
