// Replaces the fault program's print_line with one whose buffer stdio knows nothing of.
#include <iostream>

extern "C" void print_line(int rank)
{
    std::ios::sync_with_stdio(false);
    std::cout << "line of rank " << rank << " in c++\n";
}
