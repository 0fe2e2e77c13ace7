// named: stops at a breakpoint under each kind of C++ function name.
namespace shop
{
volatile int sink;

namespace
{
struct Till {
    __attribute__((always_inline)) void ring()
    {
        __asm__ volatile(".byte 0xcd, 3; nop");
    }
};

__attribute__((noinline)) void pay(int amount)
{
    Till().ring();
    sink = amount;
}
} // namespace

template <typename Item> struct Basket {
    __attribute__((noinline)) Item total(Item price) const
    {
        auto add = [](Item amount) __attribute__((always_inline))
        {
            pay(amount);
        };

        add(price);
        return sink;
    }
};

__attribute__((always_inline)) inline int visit(int price)
{
    return Basket<int>().total(price) + 1;
}
} // namespace shop

int main(int argc, char **)
{
    return shop::visit(argc);
}
