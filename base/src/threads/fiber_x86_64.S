// The routines behind tern/base/fiber.h. A context, from its stack pointer up:
//   0 MXCSR   4 x87 control   8 r15   16 r14   24 r13   32 r12   40 rbx   48 rbp   56 return address
// There is no note for Intel CET, so a program that links this runs without a shadow stack.

.macro function name
  .globl \name
  .type \name, @function
  .p2align 4
\name:
  .cfi_startproc
.endm

.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm

.macro save_context
  .irp register, rbp, rbx, r12, r13, r14, r15
    pushq %\register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %\register, 0
  .endr
  pushq $0
  .cfi_adjust_cfa_offset 8
  stmxcsr (%rsp)
  fnstcw 4(%rsp)
  movq %rsp, (%rdi)
.endm

.macro return_to_context
  addq $8, %rsp
  .cfi_adjust_cfa_offset -8
  .irp register, r15, r14, r13, r12, rbx, rbp
    popq %\register
    .cfi_adjust_cfa_offset -8
    .cfi_restore %\register
  .endr
  ret
.endm

  .text

function tern_switch_context
  save_context
  movl (%rsp), %ecx
  movzwl 4(%rsp), %edi
  movq %rsi, %rsp
  movq %rdx, %rax
  // Loading the control words is slow, and they are nearly always the same. MXCSR's low six bits are status.
  xorl (%rsp), %ecx
  testl $~0x3f, %ecx
  jnz 2f
  cmpw 4(%rsp), %di
  jne 2f
1:
  .cfi_remember_state
  return_to_context
2:
  .cfi_restore_state
  ldmxcsr (%rsp)
  fldcw 4(%rsp)
  jmp 1b
end tern_switch_context

// Unwinders look a return address up less one, so the routine's unwind record starts a byte early.
  .p2align 4
  .cfi_startproc
  .cfi_undefined %rip
  nop
  .globl tern_start_context
  .type tern_start_context, @function
tern_start_context:
  movq %rax, %rdi
  callq *%rbx
  ud2
end tern_start_context

function tern_call_with_context
  save_context
  movq %rdx, %rdi
  callq *%rsi
  return_to_context
end tern_call_with_context

function tern_call_on_stack
  pushq %rbp
  .cfi_adjust_cfa_offset 8
  .cfi_rel_offset %rbp, 0
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  movq %rdi, %rsp
  movq %rdx, %rdi
  callq *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  .cfi_restore %rbp
  ret
end tern_call_on_stack

// Works down from the return address, 64 bytes at a time. %esi counts down the blocks in a row that were zero already.
function tern_scrub_stack
  leaq -8(%rsp), %rax
  movq $0, (%rax)
  pxor %xmm0, %xmm0
1:
  movl $4, %esi
2:
  subq $64, %rax
  cmpq %rdi, %rax
  jb 3f
  movdqa (%rax), %xmm1
  por 16(%rax), %xmm1
  por 32(%rax), %xmm1
  por 48(%rax), %xmm1
  pcmpeqb %xmm0, %xmm1
  pmovmskb %xmm1, %ecx
  incw %cx
  jnz 4f
  decl %esi
  jnz 2b
3:
  ret
4:
  .irp offset, 0, 16, 32, 48
    movdqa %xmm0, \offset(%rax)
  .endr
  jmp 1b
end tern_scrub_stack

  .section .note.GNU-stack, "", @progbits
