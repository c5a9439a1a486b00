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

/* "default" is for the stand-in kernel: the name that it shows a parameter under, and its value. */
#define PARAMETER(name, type, shown, value) \
    "parmtype=" name ":" type "\0default=" name " " shown ": " value "\0"
#define NUMBER(name, value) PARAMETER("NVreg_" #name, "int", #name, #value)
#define TEXT(name) PARAMETER("NVreg_" #name, "charp", #name, "\"\"")
#define UVM(name, type, value) PARAMETER(#name, #type, #name, #value)

static const char parameters[] __attribute__((section(".modinfo"), used, aligned(1))) =
#if defined MODULE_nvidia
    NUMBER(ResmanDebugLevel, 4294967295)
    NUMBER(RmLogonRC, 1)
    NUMBER(ModifyDeviceFiles, 1)
    NUMBER(DeviceFileUID, 0)
    NUMBER(DeviceFileGID, 0)
    NUMBER(DeviceFileMode, 438)
    NUMBER(InitializeSystemMemoryAllocations, 1)
    NUMBER(UsePageAttributeTable, 4294967295)
    NUMBER(EnableMSI, 1)
    NUMBER(EnablePCIeGen3, 0)
    NUMBER(MemoryPoolSize, 0)
    NUMBER(KMallocHeapMaxSize, 0)
    NUMBER(VMallocHeapMaxSize, 0)
    NUMBER(IgnoreMMIOCheck, 0)
    NUMBER(EnableStreamMemOPs, 0)
    NUMBER(EnableUserNUMAManagement, 1)
    NUMBER(NvLinkDisable, 0)
    PARAMETER("NVreg_RestrictProfilingToAdminUsers", "int", "RmProfilingAdminOnly", "1")
    NUMBER(PreserveVideoMemoryAllocations, 0)
    NUMBER(EnableS0ixPowerManagement, 0)
    NUMBER(DynamicPowerManagement, 3)
    NUMBER(RegisterPCIDriver, 1)
    NUMBER(EnablePCIERelaxedOrderingMode, 0)
    NUMBER(EnableResizableBar, 0)
    NUMBER(EnableGpuFirmware, 18)
    NUMBER(EnableGpuFirmwareLogs, 2)
    NUMBER(EnableDbgBreakpoint, 0)
    NUMBER(OpenRmEnableUnsupportedGpus, 1)
    NUMBER(DmaRemapPeerMmio, 1)
    NUMBER(ImexChannelCount, 2048)
    NUMBER(CreateImexChannel0, 0)
    NUMBER(GrdmaPciTopoCheckOverride, 0)
    TEXT(CoherentGPUMemoryMode)
    TEXT(RegistryDwords)
    TEXT(RegistryDwordsPerDevice)
    TEXT(RmMsg)
    TEXT(GpuBlacklist)
    TEXT(TemporaryFilePath)
    TEXT(ExcludedGpus)
#elif defined MODULE_nvidia_uvm
    UVM(uvm_ats_mode, int, 1)
    UVM(uvm_disable_hmm, bool, N)
    UVM(uvm_perf_prefetch_enable, uint, 1)
#endif
    "";
