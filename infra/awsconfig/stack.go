package awsconfig

// sdkStack is about how deep a request through the SDK's layers goes.
const sdkStack = 40 << 10

// growStack makes room for a request while the goroutine's stack is shallow. Left to
// double several times inside the SDK, it costs a fifth of a small request's time.
//
//go:noinline
func growStack(at int) byte {
	var room [sdkStack]byte
	return room[at]
}
