/* Loads the injection library as cuInit would, though there is no driver, and burns 200 ms. */
#include "../burn.h"

#include <dlfcn.h>

int main(void)
{
    void *library = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
    int (*initialize)(void) = (int (*)(void))dlsym(library, "InitializeInjection");

    CHECK(initialize && initialize() == 1);
    burn(200 * MS);
    return 0;
}
