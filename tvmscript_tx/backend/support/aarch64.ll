; Tells the core that this thread is spinning.
define void @processor.pause() alwaysinline {
  call void @llvm.aarch64.hint(i32 1) ; yield
  ret void
}
