; Tells the core that this thread is spinning.
define void @processor.pause() alwaysinline {
  call void @llvm.x86.sse2.pause()
  ret void
}
