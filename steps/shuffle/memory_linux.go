package shuffle

import "golang.org/x/sys/unix"

// preferLargePages saves page faults and TLB misses. A kernel may refuse, which is only slower.
func preferLargePages(buffer []byte) { _ = unix.Madvise(buffer, unix.MADV_HUGEPAGE) }
