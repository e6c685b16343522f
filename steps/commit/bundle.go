package commit

import (
	"context"

	"github.com/jobflow/jobflow/flow/task"
	"github.com/jobflow/jobflow/infra"
	"github.com/jobflow/jobflow/steps"
)

// resultBudget bounds the encoded parts in one result, and leaves room for its counters and values.
const resultBudget = 512 << 10

// Bundle returns an attempt's parts in a form that fits in its result: as they are, or
// as one part that points to a stored list of them. On failure it returns them unchanged.
func Bundle(ctx context.Context, store infra.Store, attempt *steps.Attempt, parts []task.Part) ([]task.Part, error) {
	data, err := task.Encode(parts)
	if err != nil || len(data) <= resultBudget {
		return parts, err
	}
	object, err := store.Put(ctx, infra.Join(attempt.Job.Scratch, "parts-"+attempt.Token), data, infra.Write{})
	if err != nil {
		return parts, err
	}
	return []task.Part{{Name: parts[0].Name, Object: &object, Bundle: true}}, nil
}

// unbundle replaces each bundle by its parts, and maps their names to the bundle's.
func unbundle(ctx context.Context, store infra.Store, given []task.Part) ([]task.Part, map[string]string, error) {
	parts, bundles := make([]task.Part, 0, len(given)), map[string]string{}
	for _, part := range given {
		if !part.Bundle || part.Object == nil {
			parts = append(parts, part)
			continue
		}
		listed, _, err := task.Read[[]task.Part](ctx, store, part.Object.Path)
		if isGone(err) {
			return nil, nil, &MissingError{[]string{part.Name}}
		}
		if err != nil {
			return nil, nil, err
		}
		for _, inner := range listed {
			bundles[inner.Name] = part.Name
		}
		parts = append(parts, listed...)
	}
	return parts, bundles, nil
}
