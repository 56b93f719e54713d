/* All that the layers above core may use of it, beside util/ and the installed headers. */
#ifndef PL_CORE_H
#define PL_CORE_H

#include "am/budget.h"
#include "am/counter.h"
#include "am/crosscopy.h"
#include "am/directory.h"
#include "am/dispatch.h"
#include "am/guard.h"
#include "am/lanes.h"
#include "am/lock.h"
#include "am/mode.h"
#include "am/objects.h"
#include "am/onesided.h"
#include "am/progress.h"
#include "am/segment.h"
#include "am/send.h"
#include "am/sleep.h"
#include "am/thread.h"
#include "am/wait.h"
#include "job/fatal.h"
#include "job/job.h"
#include "job/share.h"
#include "job/system.h"
#include "tools/ticks.h"

#endif
