//! Places in tables, each with a type of its own so that one cannot stand in for another.

macro_rules! index {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);

        impl $name {
            #[inline]
            pub(crate) const fn new(place: usize) -> Self {
                Self(place as u32)
            }

            #[inline]
            pub(crate) const fn get(self) -> usize {
                self.0 as usize
            }
        }

        impl<T> std::ops::Index<$name> for Vec<T> {
            type Output = T;

            #[inline]
            fn index(&self, index: $name) -> &T {
                &self[index.get()]
            }
        }

        impl<T> std::ops::IndexMut<$name> for Vec<T> {
            #[inline]
            fn index_mut(&mut self, index: $name) -> &mut T {
                &mut self[index.get()]
            }
        }
    };
}

index! {
    /// A pipeline's place in its lane.
    PipelineIndex
}

index! {
    /// A workload's place in its pipeline.
    WorkloadIndex
}

index! {
    /// The place of a copy of a workload's limits, in its pipeline. A later one may get the same.
    PartitionKey
}

index! {
    /// A submission's place in its pipeline. A later one may get the same.
    EntryKey
}

index! {
    /// A closure's place in its lane, from when it has a slot. A later one may get the same.
    ClosureKey
}

impl PipelineIndex {
    /// The lane's own queue, of schedulables and producers.
    pub(crate) const OWN_QUEUE: Self = Self(0);
}

impl WorkloadIndex {
    /// Work that is submitted to the pipeline itself.
    pub(crate) const DIRECT: Self = Self(0);
}

impl PartitionKey {
    /// The copy for a workload's work that names no partition.
    #[inline]
    pub(crate) const fn unnamed(workload: WorkloadIndex) -> Self {
        Self(workload.0)
    }
}
