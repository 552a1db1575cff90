//go:build !linux

package reload

// setNice is never needed: only Linux has the path by which a sidecar starts itself.
func setNice(int) {}
