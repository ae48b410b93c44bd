package registry

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func serviceOf(weights ...int) *Service {
	var edits []edit
	for i, weight := range weights {
		edits = append(edits, edit{strconv.Itoa(i), &Instance{ID: strconv.Itoa(i), Port: i, Weight: weight, Drained: weight == 0}})
	}
	s := new(Service)
	first, _ := new(view).after(edits)
	s.view.Store(first)
	return s
}

func TestPickersShareAsPromised(t *testing.T) {
	s := serviceOf(1, 0, 3, 6)
	for picker, want := range map[*Picker][]int{s.RoundRobin(): {100, 0, 100, 100}, s.Weighted(): {30, 0, 90, 180}} {
		got := make([]int, 4)
		allocations := testing.AllocsPerRun(299, func() { instance, _ := picker.Pick(); got[instance.Port]++ })
		near := func(got, want int) bool {
			return got == want || picker.weighted && want > 0 && max(got-want, want-got) <= 4
		}
		if !slices.EqualFunc(got, want, near) || allocations != 0 {
			t.Errorf("picked %v with %v allocations, want %v with none", got, allocations, want)
		}
	}
	if _, err := serviceOf(0).Weighted().Pick(); !errors.Is(err, ErrNoInstance) {
		t.Errorf("picking among drained instances: %v", err)
	}
}

func TestMergeAndDifferenceAgreeWithAMap(t *testing.T) {
	ports := rapid.MapOf(rapid.StringMatching("[a-f]"), rapid.IntRange(0, 3)) // 0 removes, and 3 is drained
	rapid.Check(t, func(t *rapid.T) {
		var v view
		want, told := map[string]int{}, map[string]int{}
		for _, batch := range rapid.SliceOf(ports).Draw(t, "batches") {
			var edits []edit
			for _, id := range slices.Sorted(maps.Keys(batch)) {
				e := edit{id: id}
				if delete(want, id); batch[id] > 0 {
					want[id], e.instance = batch[id], &Instance{ID: id, Port: batch[id], Drained: batch[id] == 3}
				}
				edits = append(edits, e)
			}
			next, changed := v.after(edits)
			serving := slices.DeleteFunc(slices.Clone(next.all), func(i *Instance) bool { return i.Drained })
			if !reflect.DeepEqual(values(next.serving), values(serving)) {
				t.Fatalf("of %v, %v serve", values(next.all), values(next.serving))
			}
			if changed == maps.Equal(told, want) {
				t.Fatalf("changed = %v from %v to %v", changed, told, want)
			}
			c := difference(v.all, next.all)
			for _, instance := range c.Removed {
				delete(told, instance.ID)
			}
			for i, instance := range slices.Concat(c.Added, c.Updated) {
				if _, known := told[instance.ID]; known == (i < len(c.Added)) {
					t.Fatalf("%+v after %v", c, told)
				}
				told[instance.ID] = instance.Port
			}
			if v = next; !maps.Equal(told, want) {
				t.Fatalf("a subscriber has %v, want %v", told, want)
			}
		}
	})
}
