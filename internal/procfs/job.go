package procfs

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/internal/lazy"
)

const (
	// slurmJob matches the name of a job's cgroup. That is job_ID or, from Slurm 26.05
	// on cgroup v2, the job's SLUID: an s and 13 digits in base 32.
	slurmJob = `(?:job_([0-9]+)|(s[0-9A-Z]{13}))`
	// pbsNumber matches what comes before the server's name: 1234, or 1234[5] in a job array.
	pbsNumber = `[0-9]+(?:\[[0-9]+\])?`
	// outside starts the paths that a reader sees from a cgroup namespace. It has ".." in place
	// of the names that the path shares with the reader's own.
	outside = `^(?:/\.\.)+`
)

// Anyone can name a cgroup job_1, so jobPattern also needs one of the scheduler's
// other names next to it.
var jobPattern = lazy.Regexp(`(?:` + strings.Join([]string{
	// Slurm. cgroup v2: [NODE_]slurmstepd.scope/JOB. cgroup v1: slurm[_NODE]/uid_UID/JOB.
	// NODE appears if Slurm was built for several slurmd on a host.
	`/(?:(?:[^/]+_)?slurmstepd\.scope|slurm(?:_[^/]+)?/uid_[0-9]+)/` + slurmJob,
	outside + `(?:/uid_[0-9]+)?/` + slurmJob + `/step_[^/]*`,

	// PBS: PREFIX.service/jobid/JOB, where PREFIX is a setting. It adds .orphan to the cgroup of
	// a job that has ended and whose processes it could not kill.
	`/pbs[^/]*\.service/jobid/(` + pbsNumber + `)(?:\.orphan)?`,
	`\.service/jobid/(` + pbsNumber + `\.[^/]+?)(?:\.orphan)?`,
	// PBS Professional on cgroup v2 has another number in place of the server's name.
	`/pbs[^/]*\.service/jobs/(` + pbsNumber + `)(?:\.[^/]+)?`,
	// Older releases: a slice whose name systemd has escaped, or a folder without systemd.
	`/pbs[^/-]*\.slice/pbs[^/-]*-([0-9][^/]*)\.slice`,
	`/pbspro/(` + pbsNumber + `\.[^/]+)`,

	// Flux: a unit [imp-]shell-RANK-JOB of a user's manager. JOB is in base 58, and has a plain f
	// where Flux's commands print ƒ.
	`(?:/user@[0-9]+\.service(?:/[^/]+\.slice)*|` + outside + `(?:/app\.slice)?)/(?:imp-)?shell-[0-9]+-(f[1-9A-HJ-NP-Za-km-z]{1,11})\.service`,
}, "|") + `)(?:/|$)`)

// unitEscape matches what systemd writes in a unit's name for a byte such as - or [.
var unitEscape = lazy.Regexp(`\\x[2-7][0-9a-f]`)

// JobOf returns the job of Slurm, PBS or Flux in a cgroup's path, or "". It takes the
// outermost, because a job may be allowed to make cgroups of any name below its own.
func JobOf(cgroup string) string {
	m := jobPattern().FindStringSubmatch(cgroup)
	if m == nil {
		return ""
	}
	return unitEscape().ReplaceAllStringFunc(cmp.Or(m[1:]...), func(escape string) string {
		b, _ := strconv.ParseUint(escape[2:], 16, 8)
		return string([]byte{byte(b)})
	})
}
