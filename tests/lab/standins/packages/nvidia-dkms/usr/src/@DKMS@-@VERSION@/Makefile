modules: nvidia.ko nvidia-uvm.ko nvidia-peermem.ko

nvidia-uvm.ko nvidia-peermem.ko: DEPENDS = nvidia
OFED = $(wildcard /usr/src/ofa_kernel)

%.ko: module.c
	$(CC) -c -I$(HEADERS)/include -DNAME='"$(subst -,_,$*)"' -DDEPENDS='"$(DEPENDS)"' \
		-DMODULE_$(subst -,_,$*) -DOFED='"$(OFED)"' -o $@ $<

clean:
	rm -f *.ko
