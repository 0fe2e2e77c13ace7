// Every form of new and delete. keep_all leaves 6 blocks of 1,024 bytes live, free_all allocates as
// many and leaves none, and fill_vector holds 4,000,000 bytes through a container. As a library,
// its entry is `spin`.
#include <cstdint>
#include <cstdio>
#include <new>
#include <vector>

namespace
{
struct Plain {
    char bytes[1024];
};

struct alignas(256) Aligned {
    char bytes[1024];
};

void *volatile kept;
volatile std::size_t too_much = SIZE_MAX / 4;

template <typename T> T *escape(T *block)
{
    kept = block;
    return static_cast<T *>(kept);
}
} // namespace

extern "C" __attribute__((noinline)) void keep_all()
{
    escape(new Plain);
    escape(new char[1024]);
    escape(new (std::nothrow) Plain);
    escape(new Aligned);
    escape(new Aligned[1]);
    escape(new (std::nothrow) Aligned);
}

extern "C" __attribute__((noinline)) void free_all()
{
    delete escape(new Plain);
    delete[] escape(new char[1024]);
    delete escape(new (std::nothrow) Plain);
    delete escape(new Aligned);
    delete[] escape(new Aligned[1]);
    delete escape(new (std::nothrow) Aligned);
    kept = nullptr;
}

extern "C" __attribute__((noinline)) void fill_vector()
{
    escape(new std::vector<int>)->resize(1000000);
    kept = nullptr;
}

#ifdef OWN_OPERATORS
void *operator new[](std::size_t size)
{
    std::puts("own");
    return operator new(size);
}
#endif

extern "C" void spin()
{
    static bool done;

    if (done)
        return;
    done = true;
    keep_all();
    free_all();
    fill_vector();
#ifndef NO_FAILURE
    try {
        escape(new char[too_much]);
    } catch (const std::bad_alloc &) {
        std::puts("thrown");
    }
#endif
}

int main()
{
    spin();
}
