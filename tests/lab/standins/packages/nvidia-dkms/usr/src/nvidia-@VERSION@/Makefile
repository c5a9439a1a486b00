modules: nvidia.ko nvidia-uvm.ko

nvidia-uvm.ko: DEPENDS = nvidia

%.ko: module.c
	gcc -c -I$(HEADERS)/include -DNAME='"$(subst -,_,$*)"' -DDEPENDS='"$(DEPENDS)"' -o $@ $<

clean:
	rm -f *.ko
