"""The DICOM node of ``mammocad serve``. The queue can be imported without pynetdicom."""
