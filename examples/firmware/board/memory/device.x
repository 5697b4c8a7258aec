PROVIDE(TIMER = DefaultHandler);

/* Interrupts have the lowest part of the stack's room, and tasks the rest. */
_interrupt_stack_start = ALIGN(_stack_end + 2K, 8);
