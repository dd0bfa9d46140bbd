"""What one patient's levels say about that patient, with the population's values held fixed."""

from kinfold.estimate.individual.cloud import Cloud
from kinfold.estimate.individual.importance import posterior_of
from kinfold.estimate.individual.patients import Patients
from kinfold.estimate.individual.peaks import Peaks, find_peaks, modes_given

__all__ = ["Cloud", "Patients", "Peaks", "find_peaks", "modes_given", "posterior_of"]
