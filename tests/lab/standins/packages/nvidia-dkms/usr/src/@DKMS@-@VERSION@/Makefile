modules: note nvidia.ko nvidia-uvm.ko nvidia-peermem.ko

# So that a test can see each build's niceness and folder.
note:
	@[ ! -d /run/lab ] || echo "$$(nice) $(CURDIR)" >>/run/lab/builds
	@[ ! -f /run/lab/build-seconds ] || sleep "$$(cat /run/lab/build-seconds)"

nvidia-uvm.ko nvidia-peermem.ko: DEPENDS = nvidia
OFED = $(wildcard /usr/src/ofa_kernel)

%.ko: module.c
	$(CC) -c -I$(HEADERS)/include -DNAME='"$(subst -,_,$*)"' -DDEPENDS='"$(DEPENDS)"' \
		-DMODULE_$(subst -,_,$*) -DOFED='"$(OFED)"' -o $@ $<

clean:
	rm -f *.ko
