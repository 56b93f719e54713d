/* Versions of gfortran share the names of entry points whose arguments differ, so the linker cannot
 * notice every wrong library. */
#ifndef CAF_COMPILER_H
#define CAF_COMPILER_H

/* Ends the job if no part of the executable is by a compiler that this library serves. */
void caf_check_compiler(void);

/* For an entry point that has been given another version's arguments. */
__attribute__((cold)) _Noreturn void caf_refuse_compiler(const char *version);

#endif
