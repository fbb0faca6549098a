/* hwloc asks libudev only for the models of disks, and does without them if udev_new fails. With
 * these stubs, a static build needs no shared library but libc. */
#include <stddef.h>

#define ANSWERS_NULL(name)                                                                         \
    void *name(void);                                                                              \
    void *name(void)                                                                               \
    {                                                                                              \
        return NULL;                                                                               \
    }

ANSWERS_NULL(udev_new)
ANSWERS_NULL(udev_unref)
ANSWERS_NULL(udev_device_new_from_subsystem_sysname)
ANSWERS_NULL(udev_device_get_property_value)
ANSWERS_NULL(udev_device_unref)
