use std::collections::HashSet;
use std::num::NonZero;

use futures_util::{Stream, TryStreamExt, stream};
use redis_dq::{BoxStream, Name, Result, Scan, State, StreamExt};

use crate::{Job, Queue, parsers, text};

/// A scan can give a job twice. So many ids are kept to notice that, which bounds the memory.
const MAX_REMEMBERED: usize = 100_000;

/// Each can reply with 16 MiB.
const MAX_PIPELINED_GROUPS: usize = 16;

type Pages = BoxStream<'static, Result<Vec<Job>>>;

/// Which jobs are meant.
#[derive(clap::Args, Clone, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    /// Only jobs in this state
    #[arg(long, value_parser = parsers::state(), ignore_case = true)]
    pub state: Option<State>,
    /// Only jobs whose error matches, as in '*timeout*'; '' is no error
    #[arg(long, value_name = "GLOB", value_parser = parsers::name())]
    pub error: Option<Name>,
    /// Only jobs whose id matches, as in 'order:*'
    #[arg(long, value_name = "GLOB", value_parser = parsers::name())]
    pub id: Option<Name>,
    /// Only the jobs of this group
    #[arg(long, value_name = "NAME", value_parser = parsers::name())]
    pub group: Option<Name>,
    /// At most this many of them
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<NonZero<usize>>,
    #[arg(skip)]
    pub has_details: bool,
    #[arg(skip)]
    pub is_series: bool,
}

impl Filter {
    /// An empty `error` is no filter to the server, so the caller must apply [`Filter::accepts`].
    fn create_scan(&self, queue: &Queue, payload_limit: usize) -> Scan<Vec<u8>> {
        let mut scan = queue.scan().payload_limit(payload_limit);
        if let Some(state) = self.state {
            scan = scan.state(state);
        }
        if let Some(pattern) = self.error.as_ref().filter(|it| **it != "") {
            scan = scan.error(pattern);
        }
        if let Some(pattern) = &self.id {
            scan = scan.id(pattern);
        }
        if let Some(name) = &self.group {
            scan = scan.group(name);
        }
        if self.has_details {
            scan = scan.details();
        }
        if self.is_series { scan.series() } else { scan }
    }

    fn accepts(&self, job: &Job) -> bool {
        self.error.as_ref().is_none_or(|it| *it != "")
            || job.error.as_deref().is_none_or(str::is_empty)
    }

    /// The jobs that each command finds, with at most `payload_limit` bytes of each payload.
    pub fn pages(&self, queue: &Queue, payload_limit: usize) -> Pages {
        let (mut seen, filter) = (HashSet::new(), self.clone());
        let without_repeats = move |mut page: Vec<Job>| {
            page.retain(|job| filter.accepts(job));
            page.retain(|job| {
                let identity = (job.key.clone(), job.id.clone());
                if seen.len() == MAX_REMEMBERED {
                    !seen.contains(&identity)
                } else {
                    seen.insert(identity)
                }
            });
            page
        };
        self.apply_limit(self.create_scan(queue, payload_limit).pages().map_ok(without_repeats))
    }

    /// [`Filter::pages`] with each group whole and in its order, which its due times alone do not give.
    pub fn pages_in_group_order(&self, queue: &Queue, payload_limit: usize) -> Pages {
        // Each partition is read by itself, as a producer may have put a group's job in a wrong one.
        let filter = Self { limit: None, ..self.clone() };
        let read_partition =
            move |partition| filter.clone().read_in_group_order(partition, payload_limit);
        let mut keys = queue.partitions();
        // ZADD can put members on a partitioned queue's name.
        keys.extend((keys.len() > 1).then(|| queue.open_key(queue.name())));
        self.apply_limit(stream::iter(keys).flat_map(read_partition))
    }

    fn read_in_group_order(self, queue: Queue, payload_limit: usize) -> Pages {
        let filter = self;
        let (pages, mut seen_groups) = (filter.pages(&queue, payload_limit), HashSet::new());
        let expand_groups = move |mut page: Vec<Job>| {
            let grouped = page.extract_if(.., |job| job.group.is_some() && filter.group.is_none());
            let groups =
                grouped.map(|job| job.group).filter(|group| seen_groups.insert(group.clone()));
            let scans = Vec::from_iter(groups.map(|group| {
                Self { group, ..filter.clone() }.pages(&queue, payload_limit).into_future()
            }));
            let groups = stream::iter(scans).buffered(MAX_PIPELINED_GROUPS);
            stream::iter([Ok(page)])
                .chain(groups.flat_map(|(first, rest)| stream::iter(first).chain(rest)))
        };
        pages.map_ok(expand_groups).try_flatten().boxed()
    }

    fn apply_limit(&self, pages: impl Stream<Item = Result<Vec<Job>>> + Send + 'static) -> Pages {
        let next_page = async |(mut pages, remaining): (Pages, usize)| {
            let page = if remaining > 0 { pages.try_next().await? } else { None };
            Ok(page.map(|mut page| {
                page.truncate(remaining);
                let remaining = remaining - page.len();
                (page, (pages, remaining))
            }))
        };
        stream::try_unfold((pages.boxed(), self.limit.map_or(usize::MAX, NonZero::get)), next_page)
            .boxed()
    }

    /// Says how each filter is read, for when nothing matches.
    pub fn describe_no_match(&self) -> String {
        let describe_glob = |name, glob: &Name| {
            let glob = text::line(glob);
            let hint = if glob.contains('*') || glob.is_empty() {
                String::new()
            } else {
                format!(" To find it anywhere, use '*{glob}*'.")
            };
            format!(
                " --{name} '{glob}' is a glob for the whole {name}, and letter case counts.{hint}"
            )
        };
        let hints = [
            self.state.map(|state| format!(" Only {state} jobs count.")),
            self.id.as_ref().map(|glob| describe_glob("id", glob)),
            self.error.as_ref().map(|glob| describe_glob("error", glob)),
            self.group.as_ref().map(|name| {
                format!(" --group '{}' is one exact name, not a glob.", text::line(name))
            }),
        ];
        hints.into_iter().flatten().fold("No job matches.".into(), |text, hint| text + &hint)
    }
}

/// What runs now comes first, and then what will.
pub const READING_ORDER: [State; 7] = {
    use State::*;
    [Leased, Due, Held, Delayed, Dead, Parked, Done]
};

/// The states of jobs that are still to run.
pub const LIVE_STATES: [State; 4] = [State::Leased, State::Due, State::Held, State::Delayed];

pub fn get_state_rank(state: State) -> Option<usize> {
    READING_ORDER.iter().position(|&other| other == state)
}

/// Jobs that tie keep their order.
pub fn sort_for_reading(jobs: &mut [Job]) {
    jobs.sort_by_cached_key(|job| (get_state_rank(job.state), job.leased_at.or(job.due)));
}
