package local

import (
	"maps"
	"slices"
	"sync"

	"github.com/jobflow/jobflow/infra"
)

// arrears holds the folders whose sync a deferred write has left to a later one, which serves them all.
type arrears struct {
	// settling makes a write wait for the syncs that another has begun.
	settling sync.Mutex

	mu      sync.Mutex
	folders map[string]bool
}

func (a *arrears) add(folders []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.folders == nil {
		a.folders = map[string]bool{}
	}
	for _, folder := range folders {
		a.folders[folder] = true
	}
}

// settle syncs every folder added so far that still exists.
func (a *arrears) settle() error {
	a.settling.Lock()
	defer a.settling.Unlock()
	a.mu.Lock()
	folders := slices.Collect(maps.Keys(a.folders))
	clear(a.folders)
	a.mu.Unlock()
	for i, folder := range folders {
		if err := infra.SyncPath(folder); err != nil && !isMissing(err) {
			a.add(folders[i:])
			return err
		}
	}
	return nil
}
