/* Checks this library's conduit against the rules of conduit.h, and names one that it breaks. */
#include "rig.h"

int main(int argc, char **argv)
{
    check_conduit(NULL, &argc, &argv);
}
