//! Counts and tells what an exchange has done with an ordered destination's events.

use hookrail_store::dispatch::Exchanged;

use crate::Report;
use crate::context::{Context, Task};
use crate::destination::Target;

impl Target {
    /// After the commit.
    pub fn announce(&self, context: &Context, exchanged: &Exchanged) {
        let (Exchanged { ordered, parent_waits, .. }, metrics) = (exchanged, &context.metrics);
        ordered.errors.iter().for_each(|error| context.warn(Task::Delivering, error));
        for &(id, remark) in &ordered.remarks {
            metrics.forwarded.with_label_values(&[&self.name, remark.as_str()]).inc();
            if let Some(observer) = &context.observer {
                observer(Report::Ordered { id, destination: self.name.clone(), remark });
            }
        }
        for (outcome, count) in [("came", parent_waits.came), ("gave_up", parent_waits.gave_up)] {
            if count > 0 {
                metrics.parent_waits.with_label_values(&[&self.name, outcome]).inc_by(count);
            }
        }
    }
}
