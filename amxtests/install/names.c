/* Unspecified names that GASNet's headers offer, in C and in C++. It ends with a wrong count. */
#include <gasnet.h>
#include <gasnet_mk.h>

#if !GASNET_NULL_ARGV_OK || !GASNET_HAVE_MK_CLASS_HOST
#error "a feature is not announced"
#endif
#if defined(GASNETT_THREAD_SINGLE) != defined(GASNET_SEQ)
#error "the tools name the wrong thread mode"
#endif
#if defined(__cplusplus) ? PLATFORM_COMPILER_CXX_LANGLVL != __cplusplus \
                         : PLATFORM_COMPILER_C_LANGLVL != __STDC_VERSION__
#error "the level of the language is wrong"
#endif

static void on_message(gasnet_token_t token)
{
    (void)token;
    printf("core %s, extended %s %s\n", GASNET_CORE_VERSION_STR, GASNET_EXTENDED_NAME_STR,
           GASNET_EXTENDED_VERSION_STR);
    fflush(stdout);
}

int main(void)
{
    gasnet_handlerentry_t entry = {0, (gex_AM_Fn_t)on_message};
    if (gasnet_init(NULL, NULL) != GASNET_OK || gasnet_attach(&entry, 1, 0, 0) != GASNET_OK)
        return 1;
    GASNETT_STATS_INIT(NULL);
    gasnet_AMRequestShort(0, entry.index, 0);
    return gasnet_AMRequestShort(0, entry.index, 3, 1, 2);
}
