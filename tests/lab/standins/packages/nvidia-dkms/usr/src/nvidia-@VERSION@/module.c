/* A module with no code: just what modinfo and depmod read. */
#include <generated/utsrelease.h>

#define INFO(tag, value) \
    static const char info_##tag[] __attribute__((section(".modinfo"), used, aligned(1))) = \
        #tag "=" value

INFO(name, NAME);
INFO(version, "@VERSION@");
INFO(license, "@LICENSE@");
INFO(depends, DEPENDS);
INFO(ofed, OFED); /* nvidia-peermem loads only if it was built against OFED. */
INFO(vermagic, UTS_RELEASE " SMP preempt mod_unload modversions ");
